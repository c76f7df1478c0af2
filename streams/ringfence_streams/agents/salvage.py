"""Keeps the spending in a message that breaks the core."""

from collections.abc import Callable, Sequence

from msgspec.structs import replace

from ringfence.coordinator import Coordinator
from ringfence.step import Step
from ringfence_schemas.events import Batch, Request


def handle_unstudied(coordinator: Coordinator, batches: list[Batch], kept: list[int]) -> Step:
    """Handle the events numbered `kept`, without the rows that the linker and the Monitor read."""
    events = [(batch.origin, event) for batch in batches for event in batch.events]
    step = coordinator.handle(
        [
            Batch(origin, [replace(event, coords=b"") if isinstance(event, Request) else event])
            for origin, event in map(events.__getitem__, kept)
        ]
    )
    step.rejected.clear()  # each request now lacks its rows, and one dead letter says so for all
    return step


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
