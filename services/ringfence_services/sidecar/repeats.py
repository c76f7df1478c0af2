"""Recent answers, so that a retry costs nothing and teaches nothing."""

from collections import OrderedDict

from ringfence.protection import Outputs

SECONDS_KEPT = 300
BYTES_KEPT = 32 * 2**20
ENTRY_BYTES = 800  # Python's own, beside the arrays' data

Repeat = tuple[str, str, bytes]  # account, model, the front's digest of version and request


class Repeats:
    def __init__(self) -> None:
        self._answers: OrderedDict[Repeat, tuple[float, Outputs, float, int]] = OrderedDict()
        self._bytes = 0

    def get(self, key: Repeat, ts: float) -> tuple[Outputs, float] | None:
        """The outputs and their noise."""
        found = self._answers.get(key)
        return found[1:3] if found and ts - found[0] < SECONDS_KEPT else None

    def put(self, key: Repeat, ts: float, outputs: Outputs, noise: float) -> None:
        if key in self._answers:
            self._bytes -= self._answers.pop(key)[3]
        size = ENTRY_BYTES + sum([values.nbytes for values in outputs.values()])
        self._answers[key] = ts, outputs, noise, size
        self._bytes += size
        while self._bytes > BYTES_KEPT:
            self._bytes -= self._answers.popitem(last=False)[1][3]

    def clear(self) -> None:
        self._answers.clear()
        self._bytes = 0
