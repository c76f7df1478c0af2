"""Recent answers, so that a retry costs nothing and teaches nothing."""

from collections import OrderedDict

import msgspec

from ringfence.protection import Outputs

SECONDS_KEPT = 300
BYTES_KEPT = 32 * 2**20
ENTRY_BYTES = 800  # Python's own, beside the arrays' data


class Stored(msgspec.Struct, gc=False):
    """Tens of thousands are kept, and the garbage collector would stop the loop to walk tuples."""

    ts: float
    outputs: Outputs
    noise: float
    size: int


def repeat_of(account: str, model: str, digest: bytes) -> bytes:
    """`digest` is the front's, of the model's version and the request."""
    return msgspec.msgpack.encode((account, model, digest))


class Repeats:
    def __init__(self) -> None:
        self._answers: OrderedDict[bytes, Stored] = OrderedDict()
        self._bytes = 0

    def get(self, key: bytes, ts: float) -> Stored | None:
        found = self._answers.get(key)
        return found if found and ts - found.ts < SECONDS_KEPT else None

    def put(self, key: bytes, ts: float, outputs: Outputs, noise: float) -> None:
        answers = self._answers
        if key in answers:
            self._bytes -= answers.pop(key).size
        size = ENTRY_BYTES + sum([values.nbytes for values in outputs.values()])
        answers[key] = Stored(ts, outputs, noise, size)
        self._bytes += size
        while self._bytes > BYTES_KEPT:
            self._drop_oldest()
        # Two at a time outpace new answers, and do not hold up the first request after a lull.
        for _ in range(2):
            if answers and ts - answers[next(iter(answers))].ts >= SECONDS_KEPT:
                self._drop_oldest()

    def clear(self) -> None:
        self._answers.clear()
        self._bytes = 0

    def _drop_oldest(self) -> None:
        self._bytes -= self._answers.popitem(last=False)[1].size
