"""Settings for a process that is Ringfence's own. The library never applies them to a caller's."""

import atexit
import ctypes
import gc

from threadpoolctl import threadpool_limits

_M_TRIM_THRESHOLD, _M_MMAP_THRESHOLD = -1, -3
_HEAP_BYTES = 32 * 2**20  # the most that glibc allows


def tune(*collections: int) -> None:
    """Call once loaded. `collections` are the garbage collector's thresholds.

    Its default ones would walk a large ledger again and again.
    """
    threadpool_limits(1, "blas")  # the matrices are too small to share out
    gc.freeze()
    atexit.register(gc.unfreeze)  # or torch's extensions report leaks as the process ends
    gc.set_threshold(*collections or [50_000])
    # Otherwise glibc hands freed arrays back to the kernel, and each batch faults them in afresh.
    if mallopt := getattr(ctypes.CDLL(None), "mallopt", None):
        mallopt(_M_MMAP_THRESHOLD, _HEAP_BYTES)
        mallopt(_M_TRIM_THRESHOLD, 2 * _HEAP_BYTES)
