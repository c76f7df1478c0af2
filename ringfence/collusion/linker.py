"""Finds accounts that work together. No I/O, no clock and no key: queries in, changes out."""

from collections.abc import Mapping, Sequence

from ringfence.collusion.baseline import Baseline
from ringfence.collusion.changes import Change, Coalition, CoalitionStatus
from ringfence.collusion.coalitions import Coalitions, Edge, Finding
from ringfence.collusion.derived import DerivedIndex
from ringfence.monitor.space import Space
from ringfence.queries import Queries
from ringfence_schemas import codec
from ringfence_schemas.decisions import Evidence

FORMAT, VERSION = "linker", 1


class Linker:
    def __init__(self) -> None:
        self._book = Coalitions()
        self._indexes: dict[str, DerivedIndex] = {}
        self._hits: dict[str, int] = {}
        self._recent: tuple[str, ...] = ()

    def add_model(self, model: str, space: Space, baseline: Baseline) -> None:
        self._indexes[model] = DerivedIndex(baseline)

    def observe(self, queries: Queries) -> list[Change]:
        derived = self._indexes[queries.model].check(queries.traits, queries.account.tolist())
        for actor, ts in zip(queries.account[derived], queries.ts[derived].tolist(), strict=True):
            self._hits[actor] = hits = self._hits.get(actor, 0) + 1
            if hits == 3:
                evidence = Evidence("overlap", "Sent near-copies of other accounts' inputs.", 9)
                self._book.accuse(actor, Finding(evidence, self._recent, queries.model), ts)
                self._recent = (*self._recent[-2:], actor)
        return self._book.take_changes()

    def link(self, actors: Sequence[str], ts: float) -> list[Change]:
        self._book.link(actors, ts)
        return self._book.take_changes()

    def unlink(self, actors: Sequence[str], ts: float) -> list[Change]:
        self._book.cleared.update(dict.fromkeys(actors, ts))
        self._book.release(actors, ts, "Unlinked by an operator.")
        return self._book.take_changes()

    def forget(self, actor: str, ts: float) -> list[Change]:
        self._book.release([actor], ts, "An account was erased.")
        return self._book.take_changes()

    def coalitions(self, status: CoalitionStatus = "linked") -> list[Coalition]:
        return [self._book.view(g.id) for g in self._book.groups.values() if g.status == status]

    def coalition(self, name: str) -> Coalition:
        return self._book.view(name)

    def edges(self, name: str) -> list[Edge]:
        return self._book.edges(name)

    def snapshot(self) -> bytes:
        return codec.pack(FORMAT, VERSION, self._book)

    @classmethod
    def restore(cls, data: bytes, models: Mapping[str, tuple[Space, Baseline]]) -> "Linker":
        linker = cls()
        linker._book = codec.unpack(FORMAT, VERSION, data, Coalitions)
        for model, (space, baseline) in models.items():
            linker.add_model(model, space, baseline)
        return linker
