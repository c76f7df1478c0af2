"""A limit on how deep JSON may nest. Parsers stop only where the C stack ends, and Arrow never."""

import re

import numpy as np

MAX_DEPTH = 1_000
TOO_DEEP = f"the JSON is nested too deeply (over {MAX_DEPTH:,} levels)"

_STRING = re.compile(rb'"(?:[^"\\]++|\\.)*+"?', re.DOTALL)
_STEPS = bytes.maketrans(b"[{]}", b"\x01\x01\xff\xff")
_OTHERS = bytes(set(range(256)) - set(b"[{]}"))


def is_too_deep(text: bytes) -> bool:
    if len(text) <= MAX_DEPTH:
        return False
    if np.count_nonzero(np.frombuffer(text, np.uint8) | 0x20 == ord("{")) <= MAX_DEPTH:  # or "["
        return False
    steps = np.frombuffer(_STRING.sub(b"", text).translate(_STEPS, _OTHERS), np.int8)
    return bool(steps.cumsum(dtype=np.int16).max(initial=0) > MAX_DEPTH)
