"""Learns a profile from the start of a log, when there is no reference."""

from collections import Counter
from collections.abc import Iterable, Mapping

import numpy as np

from ringfence.profile import Profile
from ringfence.queries import Inputs
from ringfence_schemas.errors import InputError
from ringfence_services.files.log import Log, LogChunk

SAMPLE_ROWS = 5_000
FAIR_ROWS = 10  # of one account, towards ending the warm-up
MOST_ROWS = 200_000
MOST_VALUES = 50_000_000


def learn_profile(log: Log, encoder: str = "") -> tuple[Profile, float]:
    """A robust profile, and the time of the last row that it may have seen.

    Where the warm-up ends depends on the rows before that point alone.
    """
    held: list[LogChunk] = []
    counts: Counter[str] = Counter()
    rows = values = 0
    for chunk in log:
        held.append(chunk)
        counts.update(chunk.account.tolist())
        rows += len(chunk.ts)
        values += _size(chunk.inputs)
        enough = sum(min(count, FAIR_ROWS) for count in counts.values()) >= SAMPLE_ROWS
        if enough or rows >= MOST_ROWS or values >= MOST_VALUES:
            break
    accounts = np.concatenate([chunk.account for chunk in held])
    chosen = fair_sample(accounts)
    masks = np.split(chosen, np.cumsum([len(chunk.ts) for chunk in held])[:-1])
    sample = _gather([chunk.inputs for chunk in held], masks)
    try:
        return Profile.fit(sample, True, encoder, accounts[chosen]), float(held[-1].ts[-1])
    except InputError as error:
        raise log.problems.error(f"cannot serve as its own --reference: {error}") from None


def fair_sample(accounts: np.ndarray) -> np.ndarray:
    """Takes a row from every account in turn, so that heavy callers weigh no more than others."""
    order = np.random.default_rng(0).permutation(len(accounts))
    taken: dict[str, int] = {}
    turns = []
    for account in accounts[order].tolist():
        taken[account] = turn = taken.get(account, 0) + 1
        turns.append(turn)
    chosen = np.zeros(len(accounts), bool)
    most = max(FAIR_ROWS, 2 * np.median(list(taken.values())))
    size = min(SAMPLE_ROWS, np.count_nonzero(np.array(turns) <= most))
    chosen[order[np.argsort(turns, kind="stable")[:size]]] = True
    return chosen


def _size(inputs: Inputs) -> int:
    if isinstance(inputs, Mapping):
        return sum(column.size for column in inputs.values())
    return sum(map(len, inputs)) // 4 if inputs.ndim == 1 else inputs.size


def _gather(parts: list[Inputs], masks: list[np.ndarray]) -> Inputs:
    def join(arrays: Iterable[np.ndarray]) -> np.ndarray:
        return np.concatenate([array[mask] for array, mask in zip(arrays, masks, strict=True)])

    tables = [part for part in parts if isinstance(part, Mapping)]
    if tables:
        return {name: join(table[name] for table in tables) for name in tables[0]}
    return join(map(np.asarray, parts))
