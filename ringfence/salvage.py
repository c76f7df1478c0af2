"""Keeps the spending in batches that break the core."""

from collections.abc import Callable, Sequence

from msgspec.structs import replace

from ringfence_schemas.events import Batch, Event, LeaseReturn, Request


def defuse(batches: list[Batch], kept: list[int], now: float) -> list[Batch]:
    """The events numbered `kept`, without the rows that the linker and the Monitor read.

    The others give way to one that does nothing, so that their origin sees them settled.
    """
    wanted = set(kept)

    def defused(number: int, event: Event) -> Event:
        if number not in wanted:
            return LeaseReturn(seq=event.seq, ts=now, id="", unspent=0.0)
        return replace(event, coords=b"") if isinstance(event, Request) else event

    events = [(batch.origin, event) for batch in batches for event in batch.events]
    return [Batch(origin, [defused(at, event)]) for at, (origin, event) in enumerate(events)]


def harmless(
    doubtful: Sequence[int], attempt: Callable[[list[int]], object], kept: Sequence[int] = ()
) -> list[int]:
    """`kept`, and those of `doubtful` with which `attempt` raises nothing, found by halving."""
    try:
        attempt(everything := [*kept, *doubtful])
    except MemoryError:
        raise
    except Exception:
        if not (half := len(doubtful) // 2):
            return list(kept)
        return harmless(doubtful[half:], attempt, harmless(doubtful[:half], attempt, kept))
    return everything
