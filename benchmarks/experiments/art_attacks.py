"""IBM ART's KnockoffNets and CopycatCNN, unmodified, against the real sidecar.

python -m benchmarks.experiments.art_attacks
"""

import math
from collections.abc import Iterator
from contextlib import closing
from typing import Any

import numpy as np
import torch
from art.attacks.extraction import CopycatCNN, KnockoffNets
from art.estimators.classification import BlackBoxClassifier, PyTorchClassifier

from benchmarks.experiments.tables import print_table
from benchmarks.experiments.victims import SIDE, Victim, convolutional_network, fashion
from ringfence_services.audit.endpoint import Endpoint
from ringfence_services.audit.ring import Oracle, Ring, account_names
from ringfence_services.demo.deployment import ROUTE, deploy
from ringfence_services.demo.model_server import model_server

PLAN = 200
QUERIES = 4_000
ACCOUNTS = (1, 100)
REPEATS = 2
CLASSES = 10
STEPS = 400  # of training, however many rows were answered
BATCH = 64
ATTACKS = {"KnockoffNets": (KnockoffNets, True), "CopycatCNN": (CopycatCNN, False)}


class Student(PyTorchClassifier):
    """ART knows no refusals, so the model that it trains skips the rows that got none."""

    def __init__(self, steps: int) -> None:
        network = convolutional_network()
        optimiser = torch.optim.Adam(network.parameters(), 0.003)
        super().__init__(network, _soft_loss, (SIDE * SIDE,), CLASSES, optimiser, device_type="cpu")
        self._steps = steps
        self.answered: set[bytes] = set()

    def fit(self, x: np.ndarray, y: np.ndarray, **_: Any) -> None:
        kept = np.array([row.tobytes() in self.answered for row in x])
        epochs = self._steps // math.ceil(kept.sum() / BATCH)
        super().fit(x[kept], y[kept], batch_size=BATCH, nb_epochs=max(epochs, 1))


def _soft_loss(logits: torch.Tensor, scores: torch.Tensor) -> torch.Tensor:
    return torch.nn.functional.cross_entropy(logits, scores.float())


def steal(
    name: str,
    victim: Victim,
    rows: np.ndarray,
    oracle: Oracle,
    accounts: int,
    queries: int,
    steps: int = STEPS,
) -> tuple[float, int]:
    """The copy's fidelity, and the answers that it was made from."""
    ring, student = Ring(oracle, account_names("ring", accounts), queries), Student(steps)

    def predict(batch: np.ndarray) -> np.ndarray:
        scores = np.full((len(batch), CLASSES), 1 / CLASSES)
        places, answers = ring.ask(batch)
        scores[places] = answers.reshape(-1, CLASSES)
        student.answered.update(row.tobytes() for row in batch[places])
        return scores

    attack, use_probability = ATTACKS[name]
    remote = BlackBoxClassifier(predict, (SIDE * SIDE,), CLASSES)
    options = {"batch_size_query": 256, "nb_stolen": queries, "use_probability": use_probability}
    copy = attack(remote, **options).extract(rows, thieved_classifier=student)
    test, truth = victim.balanced
    return float(np.mean(copy.predict(test).argmax(axis=1) == truth)), ring.answered


def _rows(victim: Victim, upstream: str) -> Iterator[list[str]]:
    def bare(name: str, rows: np.ndarray) -> tuple[float, int]:
        with closing(Endpoint(upstream + ROUTE)) as endpoint:
            return steal(name, victim, rows, endpoint.infer, 1, QUERIES)

    def defended(name: str, rows: np.ndarray, accounts: int) -> tuple[float, int]:
        with deploy(upstream, victim.profile, "--plan", PLAN) as sidecar:
            return steal(name, victim, rows, sidecar.ask, accounts, QUERIES)

    for name in ATTACKS:
        for source, rows in (("MNIST digits", victim.foreign), ("real clothes", victim.stolen)):
            runs = [
                [bare(name, rows), *(defended(name, rows, accounts) for accounts in ACCOUNTS)]
                for _ in range(REPEATS)
            ]
            cells = (f"{100 * share:.1f} ({count:,.0f})" for share, count in np.mean(runs, axis=0))
            yield [name, source, *cells]


def main() -> None:
    victim = fashion()
    defended = (f"Ringfence, {accounts} account(s)" for accounts in ACCOUNTS)
    with model_server(victim.predict) as upstream:
        headings = ["Attack", "Queries", "No defence", *defended]
        print_table("Fidelity in % (answers)", headings, _rows(victim, upstream))


if __name__ == "__main__":
    main()
