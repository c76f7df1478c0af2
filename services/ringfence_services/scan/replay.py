"""Feeds a log to the engine in time order."""

import sys
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path

import msgspec
import numpy as np
from tqdm import tqdm

from ringfence.caller import actor_of
from ringfence.collusion.derived import DerivedIndex
from ringfence.engine import Engine
from ringfence.keys import Key
from ringfence.profile import Describer, Profile
from ringfence.queries import Queries
from ringfence_schemas.decisions import iso
from ringfence_schemas.policy import Policy
from ringfence_services.files.log import Log, LogChunk
from ringfence_services.files.times import DateOrder
from ringfence_services.scan.findings import Findings, Skipped
from ringfence_services.scan.warmup import learn_profile

MODEL = "log"
# Nobody can adapt to the hashes of a log that is already written, and results should repeat.
PUBLIC_KEY = b"ringfence scan: not a secret"


def scan_log(
    path: str | Path,
    profile: Profile | None,
    *,
    key: Key,
    plan: float,
    encoder: str = "",
    columns: Mapping[str, str] | None = None,
    date_order: DateOrder | None = None,
) -> Findings:
    """Shows progress, and the rows that were skipped, on stderr."""
    with _progress("reading") as bar:
        space = profile.space if profile else None
        log = Log(path, space, columns=columns, date_order=date_order, on_read=bar.update)
    learned_until = None
    if profile is None:
        profile, until = learn_profile(log, encoder)
        learned_until = iso(until)
    report = replay(_with_progress(log), profile, key, plan).report()
    report.curve = [*report.curve, (log.span[1], report.knowledge)]
    problems = log.problems
    if learned_until:
        problems.note(f"with no --reference, the profile is learned from rows to {learned_until}")
    problems.show()
    return Findings(
        **msgspec.structs.asdict(report),
        first_event=iso(log.span[0]),
        last_event=iso(log.span[1]),
        plan=plan,
        profile=profile.id,
        learned_until=learned_until,
        skipped=Skipped(problems.skipped, problems.examples),
        notes=problems.notes,
    )


def _with_progress(log: Log) -> Iterator[LogChunk]:
    with _progress("scanning", log.rows) as bar:
        for chunk in log:
            yield chunk
            bar.update(len(chunk.ts))


def _progress(step: str, total: int | None = None) -> tqdm:
    live = sys.stderr.isatty()
    interval = 0.1 if live else 5
    return tqdm(
        desc=step,
        total=total,
        unit=" rows",
        unit_scale=True,
        leave=not live,
        mininterval=interval,
        delay=0 if total else 1,
    )


def replay(chunks: Iterable[LogChunk], profile: Profile, key: Key, plan: float) -> Engine:
    engine = Engine()
    # One endless period, so that knowledge covers the whole log wherever the calendar cuts it.
    engine.register(MODEL, profile, Policy(plan=plan, period_days=36_500))
    describer, derived = Describer(profile, key), DerivedIndex(profile.baseline)
    for chunk in chunks:
        coords, traits, strangeness = describer.describe(profile.space.prepare(chunk.inputs))
        actors = list(map(actor_of, chunk.account.tolist(), chunk.org.tolist(), strict=True))
        queries = Queries(
            model=MODEL,
            ts=chunk.ts,
            account=chunk.account,
            signals=chunk.signals(key),
            noise=np.zeros(len(chunk.ts), np.float32),
            coords=coords,
            traits=traits,
            off_support=(strangeness > 1) | derived.check(traits, actors),
        )
        engine.observe(queries, chunk.org)
    return engine
