"""What a scan found, and what it had to leave out."""

import msgspec

from ringfence.report import Report


class Skipped(msgspec.Struct):
    rows: int
    examples: list[str]


class Findings(Report):
    first_event: str
    last_event: str
    plan: float
    profile: str
    learned_until: str | None  # set when the profile came from the log itself
    skipped: Skipped
    notes: list[str]
