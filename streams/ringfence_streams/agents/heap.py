"""Gives back the room that snapshots and checkpoints leave behind, which glibc would keep."""

import asyncio
import ctypes

TRIM_SECONDS = 5


async def keep_trimming() -> None:
    while trim := getattr(ctypes.CDLL(None), "malloc_trim", None):
        await asyncio.sleep(TRIM_SECONDS)
        trim(0)
