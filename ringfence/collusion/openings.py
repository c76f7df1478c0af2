"""Rows with which newcomers try a tutorial's examples, changed a little or not at all."""

import msgspec
import numpy as np

from ringfence.collusion.case import TUTORIAL
from ringfence.collusion.columns import grown
from ringfence.collusion.docket import Rows
from ringfence.collusion.lineage import Hit
from ringfence.collusion.neighbours import MEMORY

MOVED_ON = 8  # rows of its own, after a tutorial
_LATER, _OPENING, _TRY = range(3)


class Openings(msgspec.Struct):
    kinds: np.ndarray = msgspec.field(default_factory=lambda: np.zeros(0, np.uint8))  # by slot

    def add(self, rows: Rows) -> None:
        start = rows.first % MEMORY
        self.kinds = grown(self.kinds, start + len(rows.ts))
        self.kinds[start : start + len(rows.ts)] = rows.ordinal < TUTORIAL

    def are_tries(self, slots: np.ndarray) -> np.ndarray:
        return self.kinds[slots] == _TRY

    def is_a_try(self, rows: Rows, hit: Hit, accused: np.ndarray) -> bool:
        """An opening row that resembles another try, or the opening of an ordinary customer."""
        parent = self.kinds.item(hit.parent % MEMORY)
        if hit.ordinal >= TUTORIAL or parent == _LATER or accused.item(hit.owner):
            return False
        if parent == _OPENING and rows.sent_before(hit.owner, hit.row) <= TUTORIAL + MOVED_ON:
            return False
        self.kinds[hit.row % MEMORY] = _TRY
        return True
