"""The names and settings of a deployment's topics and consumer groups."""

from collections.abc import Mapping
from dataclasses import dataclass

_HOUR_MS = 3_600_000
_DAY_MS = 24 * _HOUR_MS
_SEGMENTS = {"segment.bytes": 64 * 2**20, "segment.ms": _HOUR_MS}

# Kafka never expires these. Workers trim them behind their checkpoints, so no outage loses state.
KEPT = {"cleanup.policy": "delete", "retention.ms": -1, "retention.bytes": -1}
COMPACTED = {"cleanup.policy": "compact"}
CHECKPOINT = "checkpoint"  # marks the offsets that we commit; a reset by hand lacks it
_ERASABLE = {"max.compaction.lag.ms": _DAY_MS}


@dataclass(frozen=True)
class Layout:
    required: Mapping[str, object]  # what correctness rests on
    initial: Mapping[str, object]  # what an operator may change
    partitioned: bool = False


def _expiring(milliseconds: int, partitioned: bool = False) -> Layout:
    return Layout({}, {**_SEGMENTS, "retention.ms": milliseconds}, partitioned)


class Topics:
    def __init__(self, prefix: str) -> None:
        self.queries = f"{prefix}.queries"
        self.decisions = f"{prefix}.decisions"
        self.alerts = f"{prefix}.alerts"
        self.leases = f"{prefix}.leases"
        self.dead_letters = f"{prefix}.dead-letters"
        self.ledger = f"{prefix}.ledger"
        self.profiles = f"{prefix}.profiles"
        self.records = f"{prefix}.records"
        self.lessons = f"{prefix}.lessons"
        self.sketches = f"{prefix}.sketches"
        self.partials = f"{prefix}.partials"

        self.coordinator_group = f"{prefix}-coordinator"
        self.monitor_group = f"{prefix}-monitor"
        self.history_group = f"{prefix}-history"

        self.layouts = {
            self.queries: Layout(KEPT, _SEGMENTS),
            self.decisions: Layout(COMPACTED, _SEGMENTS | _ERASABLE),
            self.alerts: _expiring(7 * _DAY_MS),
            self.leases: _expiring(_DAY_MS),
            self.dead_letters: _expiring(7 * _DAY_MS),
            self.ledger: Layout(KEPT, _SEGMENTS),
            self.profiles: Layout(KEPT, _SEGMENTS),
            self.records: Layout(KEPT, _SEGMENTS),
            self.lessons: Layout(KEPT, _SEGMENTS, partitioned=True),
            self.sketches: Layout(COMPACTED, _SEGMENTS | _ERASABLE, partitioned=True),
            self.partials: _expiring(_HOUR_MS, partitioned=True),
        }
