"""Models to attack, each with disjoint rows for training, reference, thief and test."""

import warnings
from dataclasses import dataclass
from functools import cache, cached_property

import numpy as np
from sklearn.exceptions import ConvergenceWarning
from sklearn.linear_model import LogisticRegression
from sklearn.neural_network import MLPClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, StandardScaler

from benchmarks import datasets
from benchmarks.experiments.defences import Predict
from ringfence.profile import Profile
from ringfence_services.audit.extraction.attacks import ATTACKS
from ringfence_services.audit.extraction.domain import learn_domain
from ringfence_services.audit.extraction.scoring import Theft, score
from ringfence_services.audit.extraction.thief import Thief
from ringfence_services.audit.ring import Oracle, Ring, account_names

SIDE = 14  # Fashion-MNIST at half size, so that hundreds of attacks run in minutes


@dataclass(frozen=True)
class Victim:
    predict: Predict
    training: np.ndarray
    reference: np.ndarray
    stolen: np.ndarray
    test: np.ndarray
    labels: np.ndarray  # of the test rows
    foreign: np.ndarray | None = None

    @cached_property
    def profile(self) -> Profile:
        return Profile.fit(self.reference)

    @cached_property
    def balanced(self) -> tuple[np.ndarray, np.ndarray]:
        """Test rows with equally many of each class that the model predicts, and those classes."""
        truth = self.predict(self.test).argmax(axis=1)
        groups = [np.flatnonzero(truth == label) for label in np.unique(truth)]
        kept = np.concatenate([group[: min(map(len, groups))] for group in groups])
        return self.test[kept], truth[kept]

    def attack(self, name: str, oracle: Oracle, accounts: int, queries: int, seed: int) -> Theft:
        ring = Ring(oracle, account_names("ring", accounts), queries)
        thief = Thief(ring, self.stolen, np.random.default_rng(seed), foreign=self.foreign)
        ATTACKS[name](thief)
        return score(thief, *self.balanced)


@cache
def tabular(dataset: str, model: str) -> Victim:
    """`model` is "logistic" or "network"."""
    rows, labels = getattr(datasets, dataset)()
    order = np.random.default_rng(0).permutation(len(rows))
    train, reference, stolen, test = np.split(order, len(rows) * np.array([7, 11, 15]) // 20)
    classifier = LogisticRegression() if model == "logistic" else MLPClassifier(32, random_state=0)
    encoder = FunctionTransformer(learn_domain(rows[train]).encode)
    with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
        fitted = make_pipeline(encoder, StandardScaler(), classifier).fit(
            rows[train], labels[train]
        )
    parts = (rows[part] for part in (train, reference, stolen, test))
    return Victim(fitted.predict_proba, *parts, labels[test])


@cache
def fashion(training_rows: int = 30_000) -> Victim:
    """A CNN on Fashion-MNIST. The foreign data are MNIST digits, upright and transposed."""
    import torch

    images, labels = datasets.fashion_mnist()
    rows, digits = _shrink(images), _shrink(datasets.mnist()[0])
    transposed = digits.reshape(-1, SIDE, SIDE).swapaxes(1, 2).reshape(len(digits), -1)
    network = convolutional_network()
    optimiser = torch.optim.Adam(network.parameters(), 0.003)
    inputs, targets = torch.tensor(rows[:training_rows]), torch.tensor(labels[:training_rows])
    for _ in range(4):
        for batch in torch.randperm(training_rows).split(64):
            optimiser.zero_grad()
            torch.nn.functional.cross_entropy(network(inputs[batch]), targets[batch]).backward()
            optimiser.step()

    def predict(batch: np.ndarray) -> np.ndarray:
        with torch.inference_mode():
            return network(torch.tensor(batch, dtype=torch.float32)).softmax(1).numpy()

    parts = rows[:training_rows], rows[40_000:45_000], rows[45_000:60_000], rows[60_000:65_000]
    return Victim(predict, *parts, labels[60_000:65_000], np.vstack([digits, transposed]))


def convolutional_network():
    import torch
    from torch import nn

    torch.manual_seed(0)
    torch.set_num_threads(1)
    return nn.Sequential(
        nn.Unflatten(1, (1, SIDE, SIDE)),
        *(nn.Conv2d(1, 16, 3, padding=1), nn.ReLU()),
        *(nn.Conv2d(16, 32, 3, stride=2, padding=1), nn.ReLU()),
        nn.Flatten(),
        *(nn.Linear(32 * (SIDE // 2) ** 2, 64), nn.ReLU()),
        nn.Linear(64, 10),
    )


def _shrink(images: np.ndarray) -> np.ndarray:
    blocks = images.reshape(-1, SIDE, 28 // SIDE, SIDE, 28 // SIDE)
    return blocks.mean(axis=(2, 4), dtype=np.float32).reshape(len(images), -1) / 255
