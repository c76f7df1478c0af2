"""What the coordinator hands to its driver after each run of events."""

from collections.abc import Sequence
from typing import NamedTuple

import msgspec
import numpy as np

from ringfence.profile import Profile
from ringfence.queries import Queries
from ringfence_schemas.events import Event, Survey
from ringfence_schemas.records import Record
from ringfence_schemas.updates import Update


class Lesson(NamedTuple):
    """Rows for the Monitor to add to their accounts' sketches."""

    model: str
    period: int
    profile_id: str
    queries: Queries


class Step(msgspec.Struct):
    """All that follows from some events. Apply `erased` first, then lessons, then surveys."""

    record: Record
    updates: list[Update] = []
    lessons: list[Lesson] = []
    surveys: list[Survey] = []
    erased: list[str] = []
    profiles: list[Profile] = []
    rejected: list[tuple[str, Event, str]] = []  # origin, event, what is wrong with it

    def erase(self, accounts: Sequence[str]) -> None:
        """Drivers erase before they teach, so the lessons so far must leave the accounts out."""
        self.erased += dict.fromkeys(accounts)
        self.lessons = [
            lesson._replace(
                queries=lesson.queries.select(~np.isin(lesson.queries.account, accounts))
            )
            for lesson in self.lessons
        ]
