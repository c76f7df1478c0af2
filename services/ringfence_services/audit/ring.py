"""Spreads queries over accounts, and carries on past refusals as a thief would."""

from collections import deque
from collections.abc import Callable, Sequence

import numpy as np

# (account, rows) -> one row of scores for each, or None if the request was refused.
Oracle = Callable[[str, np.ndarray], np.ndarray | None]

LARGEST_BATCH = 32
STRIKES = 2  # single rows refused in a row, after which an account is given up


class Ring:
    """Accounts take turns. Each of `budget` rows is offered until it is refused on its own."""

    def __init__(
        self, oracle: Oracle, accounts: Sequence[str], budget: int, batch: int = LARGEST_BATCH
    ) -> None:
        self.budget = budget
        self.answered = self.refused = 0
        self._oracle = oracle
        self._turns = deque((account, 0) for account in accounts)
        self._batch = self._largest = min(max(budget // (2 * len(accounts)), 1), batch)

    @property
    def left(self) -> int:
        """Rows that may still be asked."""
        return self.budget - self.answered - self.refused if self._turns else 0

    def ask(self, rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The positions of the rows that were answered, and their scores."""
        places: list[int] = []
        answers = []
        start = 0
        while start < len(rows) and self.left:
            account, strikes = self._turns.popleft()
            size = min(self._batch, self.budget - self.answered - self.refused)
            batch = rows[start : start + size]
            scores = self._oracle(account, batch)
            if scores is not None:
                places += range(start, start + len(batch))
                answers.append(scores)
                start, strikes = start + len(batch), 0
                self.answered += len(batch)
                self._batch = min(self._batch + 1, self._largest)
            elif len(batch) > 1:
                self._batch = len(batch) // 2
            else:
                start, strikes = start + 1, strikes + 1
                self.refused += 1
            if strikes < STRIKES:
                self._turns.append((account, strikes))
        return np.array(places, int), np.concatenate(answers) if answers else np.empty((0, 0))


def account_names(prefix: str, count: int) -> list[str]:
    return [f"{prefix}-{number:0{len(str(count))}}" for number in range(1, count + 1)]
