"""What a defence costs ordinary callers."""

import msgspec
import numpy as np

from ringfence_services.audit.ring import Oracle, Ring

ROWS_AN_ACCOUNT = 25


class HonestCost(msgspec.Struct):
    sent: int = 0
    answered: int = 0
    agreed: int = 0  # answers whose top class is the expected one

    @property
    def agreement(self) -> float | None:
        return self.agreed / self.answered if self.answered else None

    @property
    def refused(self) -> float | None:
        return 1 - self.answered / self.sent if self.sent else None

    def call(self, oracle: Oracle, account: str, rows: np.ndarray, expected: np.ndarray) -> None:
        places, scores = Ring(oracle, [account], len(rows)).ask(rows)
        self.sent += len(rows)
        self.answered += len(places)
        if len(places):
            self.agreed += int((scores.argmax(axis=1) == expected[places]).sum())

    def visit(self, oracle: Oracle, prefix: str, rows: np.ndarray, expected: np.ndarray) -> None:
        """Send the rows from new accounts, a few each."""
        for start in range(0, len(rows), ROWS_AN_ACCOUNT):
            part = slice(start, start + ROWS_AN_ACCOUNT)
            self.call(oracle, f"{prefix}-{start // ROWS_AN_ACCOUNT}", rows[part], expected[part])
