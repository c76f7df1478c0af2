"""Experiment 2: a decision tree copied from its labels, with and without flipping some.

python -m benchmarks.experiments.label_flipping
"""

from collections.abc import Callable, Sequence
from functools import cache
from typing import NamedTuple

import numpy as np
from sklearn.datasets import make_classification
from sklearn.tree import DecisionTreeClassifier

from benchmarks.experiments import defences
from benchmarks.experiments.tables import print_table
from benchmarks.experiments.victims import Victim
from ringfence_schemas.policy import Policy
from ringfence_services.audit.honest import HonestCost
from ringfence_services.audit.ring import Oracle, Ring, account_names

QUERIES = (25, 50, 100, 200, 400)
REPEATS = 8
FLIPPED = 0.15

Defence = Callable[[Victim, np.random.Generator], Oracle]


class Result(NamedTuple):
    fidelities: np.ndarray  # one for each number of queries
    agreement: float  # of honest callers' answers with the model; a refusal does not agree


def _ringfence(**policy: float) -> Defence:
    """The model gives bare labels, and so does the Guard."""

    def build(victim: Victim, rng: np.random.Generator) -> Oracle:
        labelled = defences.ringfence(
            lambda rows: victim.predict(rows).argmax(axis=1),
            rng,
            victim.profile,
            output="label:2",
            policy=Policy(**policy),
        )

        def oracle(account: str, rows: np.ndarray) -> np.ndarray | None:
            labels = labelled(account, rows)
            return None if labels is None else np.eye(2)[labels.ravel()]

        return oracle

    return build


DEFENCES: dict[str, Defence] = {
    "none": lambda victim, rng: defences.undefended(victim.predict),
    "15% of labels flipped": lambda v, rng: defences.flipped_labels(v.predict, rng, FLIPPED),
    "Ringfence, defaults": _ringfence(),
    "Ringfence, plan 50": _ringfence(plan=50),
    "Ringfence, rising noise": _ringfence(plan=50, min_noise=0.5, max_noise=3),
}


@cache
def victim(seed: int) -> Victim:
    """2,500 rows train it and 1,000 test it. Of the thief's 2,500, it never asks the last 1,500."""
    rows, labels = make_classification(6_000, 6, n_informative=4, random_state=seed)
    training, stolen, reference, test = np.split(rows, [2_500, 3_500, 5_000])
    tree = DecisionTreeClassifier(max_depth=5, random_state=0).fit(training, labels[:2_500])
    one_hot = np.eye(2)
    return Victim(
        lambda batch: one_hot[tree.predict(batch)],
        training,
        reference,
        stolen,
        test,
        labels[5_000:],
    )


def measure(
    defence: str, accounts: int = 1, queries: Sequence[int] = QUERIES, repeats: int = REPEATS
) -> Result:
    fidelities, honest = np.zeros((repeats, len(queries))), HonestCost()
    for seed in range(repeats):
        target, rng = victim(seed), np.random.default_rng(seed)
        truth = target.predict(target.test).argmax(axis=1)
        honest.visit(DEFENCES[defence](target, rng), "honest", target.test, truth)
        for at, count in enumerate(queries):
            ring = Ring(DEFENCES[defence](target, rng), account_names("ring", accounts), count)
            places, scores = ring.ask(target.stolen)
            copy = DecisionTreeClassifier(max_depth=5, random_state=0)
            copy.fit(target.stolen[places], scores.argmax(axis=1))
            fidelities[seed, at] = copy.score(target.test, truth)
    return Result(fidelities.mean(axis=0), honest.agreed / honest.sent)


def _row(defence: str, accounts: int) -> list[object]:
    fidelities, agreement = measure(defence, accounts)
    return [defence, accounts, *(f"{100 * share:.1f}" for share in (*fidelities, agreement))]


def main() -> None:
    runs = [(defence, 1) for defence in DEFENCES] + [(name, 16) for name in list(DEFENCES)[3:]]
    print_table(
        "Fidelity in %, by queries",
        ["Defence", "Accounts", *QUERIES, "Honest agreement"],
        (_row(*run) for run in runs),
    )


if __name__ == "__main__":
    main()
