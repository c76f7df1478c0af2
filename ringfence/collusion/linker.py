"""Finds accounts that work together. No I/O, no clock and no key: queries in, changes out."""

from collections.abc import Mapping, Sequence
from operator import itemgetter

import msgspec
import numpy as np

from ringfence.collusion.affinity import Affinity
from ringfence.collusion.baseline import Baseline
from ringfence.collusion.changes import Change, Coalition, CoalitionStatus
from ringfence.collusion.coalitions import Edge
from ringfence.collusion.columns import count_in, grown
from ringfence.collusion.deviation import Deviation
from ringfence.collusion.docket import Docket, Rows
from ringfence.collusion.drift import Witnesses
from ringfence.collusion.minorities import Sightings
from ringfence.collusion.neighbours import BATCH, Neighbours
from ringfence.collusion.overlap import Overlap
from ringfence.collusion.timing import Timing
from ringfence.monitor.space import Space
from ringfence.queries import Queries
from ringfence_schemas import codec

FORMAT, VERSION = "linker", 1
EXPIRY_ROWS = 16 * BATCH
SPARE_ACCOUNTS = 20_000


class _Watch(msgspec.Struct):
    """What is known of one model's inputs under one baseline."""

    baseline: int  # a checksum
    overlap: Overlap
    affinity: Affinity
    deviation: Deviation
    sent: np.ndarray  # rows, by account
    rows: int = 0


class _State(msgspec.Struct):
    docket: Docket = msgspec.field(default_factory=Docket)
    timing: Timing = msgspec.field(default_factory=Timing)
    watches: dict[str, _Watch] = {}


class Linker:
    """Each decision bears the time of the query that decided it, however the stream is batched."""

    def __init__(self, state: _State | None = None) -> None:
        self._state = state or _State()
        self._book = self._state.docket.book
        self._models: dict[str, tuple[Space, Baseline]] = {}

    def add_model(self, model: str, space: Space, baseline: Baseline) -> None:
        """After a refit, coalitions stay and earlier inputs are forgotten."""
        self._models[model] = space, baseline
        watch = self._state.watches.get(model)
        if watch is None or watch.baseline != baseline.checksum:
            overlap = Overlap(model, Neighbours.empty(baseline))
            deviation = Deviation(model, Witnesses.empty(space.width), Sightings.empty(space.width))
            sent = np.zeros(0, np.int64)
            watch = _Watch(baseline.checksum, overlap, Affinity(model), deviation, sent)
            self._state.watches[model] = watch

    def shed(self, remaining: int) -> None:
        """Start watching afresh once most accounts ever seen are gone. Coalitions stay."""
        if len(self._state.docket.names) > 2 * remaining + SPARE_ACCOUNTS:
            self._state = _State(Docket(self._book))
            for model, (space, baseline) in self._models.items():
                self.add_model(model, space, baseline)

    def observe(self, queries: Queries) -> list[Change]:
        watch, done = self._state.watches[queries.model], 0
        while done < len(queries):
            part = slice(done, done + BATCH - watch.rows % BATCH)
            self._observe(watch, queries, part)
            done = part.stop
        return self._book.take_changes()

    def _observe(self, watch: _Watch, queries: Queries, part: slice) -> None:
        docket, (space, baseline) = self._state.docket, self._models[queries.model]
        accounts = docket.enrol(queries.account[part].tolist(), queries.signals[part])
        watch.sent = grown(watch.sent, len(docket.names))
        ordinal, coords = count_in(watch.sent, accounts), queries.coords[part]
        ts, traits = queries.ts[part], queries.traits[part]
        rows = Rows(watch.rows, ts, accounts, ordinal, watch.sent, coords, traits)
        watch.rows += len(accounts)
        strays = baseline.habitat.assess(coords, space.strangeness(coords), rows.traits["gauge"])
        leads, copied = watch.overlap.sift(rows, strays["surprise"], baseline, docket)
        leads += watch.deviation.sift(rows, strays, copied, baseline, docket)
        leads += self._state.timing.sift(rows, docket)
        leads.sort(key=itemgetter(0))
        for _, follow, details in leads:
            follow(*details)
        now = float(ts[-1])
        if watch.affinity.is_due(watch.rows, now):
            watch.affinity.review(watch.rows, now, watch.overlap, baseline.closeness, docket)
        if watch.rows % EXPIRY_ROWS == 0:
            self._book.expire(now)

    def link(self, actors: Sequence[str], ts: float) -> list[Change]:
        self._book.link(actors, ts)
        return self._book.take_changes()

    def unlink(self, actors: Sequence[str], ts: float) -> list[Change]:
        """They stay unlinked until an operator links them."""
        self._book.cleared.update(dict.fromkeys(actors, ts))
        self._book.release(actors, ts, "Unlinked by an operator.")
        return self._book.take_changes()

    def forget(self, actor: str, ts: float) -> list[Change]:
        """Nothing that names the actor remains. Should it return, it is a new account."""
        self._book.forget(actor, ts)
        self._state.docket.erase(actor)
        return self._book.take_changes()

    def coalitions(self, status: CoalitionStatus = "linked") -> list[Coalition]:
        return [self._book.view(g.id) for g in self._book.groups.values() if g.status == status]

    def coalition(self, name: str) -> Coalition:
        return self._book.view(name)

    def edges(self, name: str) -> list[Edge]:
        return self._book.edges(name)

    def snapshot(self) -> bytes:
        return codec.pack(FORMAT, VERSION, self._state)

    @classmethod
    def restore(cls, data: bytes, models: Mapping[str, tuple[Space, Baseline]]) -> Linker:
        linker = cls(codec.unpack(FORMAT, VERSION, data, _State))
        for model, (space, baseline) in models.items():
            linker.add_model(model, space, baseline)
        return linker
