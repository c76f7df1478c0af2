"""Gaussian numbers from cryptographic bytes."""

import hashlib
import os
import threading

import numpy as np

_BUFFER = 2_048  # a refill holds up a request


def _normals(entropy: bytes) -> np.ndarray:
    """Box-Muller: each 16 bytes give two independent standard normals."""
    uniform = (np.frombuffer(entropy, "<u8") >> np.uint64(11)).view(np.int64) * 2.0**-53
    # The tangent of half the angle gives its cosine and its sine, at a fraction of their cost.
    tangent = np.tan(np.pi * uniform[1::2])
    square = tangent * tangent
    scale = np.sqrt(-2 * np.log1p(-uniform[::2])) / (1 + square)
    return np.stack([scale * (1 - square), scale * 2 * tangent], axis=1).ravel()


def keyed_normals(secret: bytes, count: int) -> np.ndarray:
    """The same numbers on any machine and numpy release; a longer draw extends a shorter one."""
    return _normals(hashlib.shake_256(secret).digest(8 * (count + count % 2)))[:count]


class _Pool:
    def __init__(self) -> None:
        self.empty()
        os.register_at_fork(after_in_child=self.empty)  # a child must not repeat its parent

    def empty(self) -> None:
        self._lock = threading.Lock()
        self._unused = np.empty(0)

    def take(self, count: int) -> np.ndarray:
        with self._lock:
            if count > len(self._unused):
                self._unused = _normals(os.urandom(8 * max(count + count % 2, _BUFFER)))
            taken, self._unused = self._unused[:count], self._unused[count:]
        return taken


_pool = _Pool()


def fresh_normals(rows: int, columns: int) -> np.ndarray:
    """Standard normals from the operating system's generator, never handed out twice."""
    return _pool.take(rows * columns).reshape(rows, columns)
