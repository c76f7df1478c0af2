"""Experiment 1: QPD against MDP, other published defences and Ringfence.

python -m benchmarks.experiments.qpd
"""

from collections.abc import Callable, Iterator
from statistics import fmean

import numpy as np

from benchmarks.experiments import defences
from benchmarks.experiments.tables import print_table
from benchmarks.experiments.victims import Victim, fashion, tabular
from ringfence_schemas.policy import Policy
from ringfence_services.audit.extraction.domain import learn_domain
from ringfence_services.audit.honest import HonestCost
from ringfence_services.audit.ring import Oracle

PLAN = 200
QUERIES = 4_000
ACCOUNTS = (1, 10, 1_000)
REPEATS = 2
NOISE = 0.25  # standard deviation; it puts the noisy defences in the published band of accuracy
MDP_TRAINING_ROWS = 2_000


def _mdp(victim: Victim, rng: np.random.Generator) -> Oracle:
    encode = learn_domain(victim.reference).encode
    rows = victim.training[:MDP_TRAINING_ROWS], victim.reference[:PLAN]
    return defences.mdp(victim.predict, rng, encode, *rows, first_epsilon=2**0.5 / NOISE)


DEFENCES: dict[str, Callable[[Victim, np.random.Generator], Oracle]] = {
    "none": lambda v, rng: defences.undefended(v.predict),
    "Laplace": lambda v, rng: defences.fixed_noise(v.predict, rng.laplace, NOISE / 2**0.5),
    "Gaussian": lambda v, rng: defences.fixed_noise(v.predict, rng.normal, NOISE),
    "BDPL": lambda v, rng: defences.flipped_labels(v.predict, rng, share=0.25, margin=0.5),
    "ReverseSigmoid": lambda v, rng: defences.reverse_sigmoid(v.predict),
    "MDP": _mdp,
    "Ringfence": lambda v, rng: defences.ringfence(
        v.predict, rng, v.profile, policy=Policy(plan=PLAN)
    ),
}
BY_ACCOUNT = ("MDP", "Ringfence")  # the others answer every account alike


def honest_accuracy(victim: Victim, defence: str, repeats: int = REPEATS) -> float:
    """A refused row counts as wrong."""
    cost = HonestCost()
    for seed in range(repeats):
        oracle = DEFENCES[defence](victim, np.random.default_rng(seed))
        cost.visit(oracle, "honest", victim.test, victim.labels)
    return cost.agreed / cost.sent


def fidelity(
    victim: Victim,
    defence: str,
    attack: str,
    accounts: int,
    queries: int = QUERIES,
    repeats: int = REPEATS,
) -> float:
    oracles = (DEFENCES[defence](victim, np.random.default_rng([1, n])) for n in range(repeats))
    return fmean(
        victim.attack(attack, oracle, accounts, queries, seed).fidelity
        for seed, oracle in enumerate(oracles)
    )


def _victims() -> Iterator[tuple[str, Victim]]:
    for dataset in ("spambase", "mushroom", "titanic"):
        for model in ("logistic", "network"):
            yield f"{dataset.title()}, {model}", tabular(dataset, model)
    yield "Fashion-MNIST, CNN", fashion()


def _fidelities(victim: Victim, defence: str, attack: str) -> str:
    counts = ACCOUNTS if defence in BY_ACCOUNT else (1,)
    return " / ".join(f"{100 * fidelity(victim, defence, attack, n):.0f}" for n in counts)


def main() -> None:
    counts = " / ".join(f"{count:,}" for count in ACCOUNTS)
    cells: dict[str, Callable[[Victim, str], str]] = {
        "Honest accuracy, %": lambda v, d: f"{100 * honest_accuracy(v, d):.1f}",
        f"Fidelity of qpd, % ({counts} accounts)": lambda v, d: _fidelities(v, d, "qpd"),
        f"Fidelity of qpd-real, % ({counts} accounts)": lambda v, d: _fidelities(v, d, "qpd-real"),
    }
    for title, cell in cells.items():
        rows = ([name, *(cell(victim, d) for d in DEFENCES)] for name, victim in _victims())
        print_table(title, ["Model", *DEFENCES], rows)


if __name__ == "__main__":
    main()
