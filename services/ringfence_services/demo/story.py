"""One thief attacks one model three times: bare, behind per-account budgets, behind Ringfence."""

import sys
from contextlib import closing
from dataclasses import dataclass

import numpy as np
from sklearn.datasets import load_digits
from sklearn.neural_network import MLPClassifier

from ringfence.profile import Profile
from ringfence.report import CoalitionReport
from ringfence_services.audit.endpoint import Endpoint
from ringfence_services.audit.extraction.attacks import jacobian
from ringfence_services.audit.extraction.scoring import Theft, score
from ringfence_services.audit.extraction.thief import Thief
from ringfence_services.audit.honest import HonestCost
from ringfence_services.audit.ring import Oracle, Ring, account_names
from ringfence_services.demo.deployment import NO_POOLS, ROUTE, deploy
from ringfence_services.demo.model_server import model_server

PLAN = 200
THIEVES = account_names("thief", 20)
CUSTOMERS = account_names("customer", 30)
LATECOMERS = 5  # customers who first call when the attack is over
STOLEN_ROWS = 20
BATCH = 4
QUERIES = PLAN * len(THIEVES)
_CUTS = np.cumsum([600, 400, 100])  # training, reference, thief; customers send the rest


@dataclass(frozen=True)
class Results:
    thefts: dict[str, Theft]  # by defence
    coalitions: list[CoalitionReport]
    bare_accuracy: float
    honest: HonestCost

    def linked(self, accounts: list[str]) -> int:
        members = {member.account for found in self.coalitions for member in found.members}
        return len(members.intersection(accounts))


class Customers:
    """Honest callers, whose requests fall at random among the ring's."""

    def __init__(self, oracle: Oracle, rows: np.ndarray, labels: np.ndarray) -> None:
        self.cost = HonestCost()
        self._oracle, self._rows, self._labels = oracle, rows, labels
        self._rng = np.random.default_rng(0)
        owners = self._rng.integers(len(CUSTOMERS), size=len(rows))
        self._late = owners < LATECOMERS
        self._owners, self._waiting = owners, list(np.argsort(~self._late, kind="stable"))

    def amid(self, account: str, rows: np.ndarray) -> np.ndarray | None:
        """The same oracle, with a few customers' calls ahead of each request."""
        for _ in range(self._rng.geometric(0.1)):
            if self._waiting and not self._late[self._waiting[-1]]:
                self._call()
        return self._oracle(account, rows)

    def finish(self) -> None:
        while self._waiting:
            self._call()

    def _call(self) -> None:
        at = self._waiting.pop()
        account = CUSTOMERS[self._owners[at]]
        self.cost.call(self._oracle, account, self._rows[[at]], self._labels[[at]])


def play() -> Results:
    _say("training a network on scikit-learn's handwritten digits")
    digits, labels = load_digits(return_X_y=True)
    train, reference, stolen, test = np.split(np.random.default_rng(0).permutation(1797), _CUTS)
    model = MLPClassifier((64,), learning_rate_init=0.005, random_state=0)
    model.fit(digits[train], labels[train])
    profile, truth = Profile.fit(digits[reference]), model.predict(digits[test])

    def steal(oracle: Oracle) -> Theft:
        ring = Ring(oracle, THIEVES, QUERIES, BATCH)
        thief = Thief(ring, digits[stolen], np.random.default_rng(0), seeds=STOLEN_ROWS)
        jacobian(thief)
        return score(thief, digits[test], truth)

    thefts = {}
    with model_server(model.predict_proba) as upstream:
        _say("attacking the bare model")
        with closing(Endpoint(upstream + ROUTE)) as bare:
            thefts["no defence"] = steal(bare.infer)
        _say("attacking it behind per-account budgets")
        with deploy(upstream, profile, "--plan", PLAN, *NO_POOLS) as budgets:
            budgets.keep_apart(THIEVES)
            thefts["per-account budgets"] = steal(budgets.ask)
        _say("attacking it behind Ringfence, among honest customers")
        with deploy(upstream, profile, "--plan", PLAN) as ringfence:
            customers = Customers(ringfence.ask, digits[test], labels[test])
            thefts["Ringfence"] = steal(customers.amid)
            customers.finish()
            coalitions = ringfence.coalitions()
    return Results(thefts, coalitions, float(np.mean(truth == labels[test])), customers.cost)


def _say(step: str) -> None:
    print(f"{step} ...", file=sys.stderr)
