"""Steals a victim many times over, and scores each theft with every monitor."""

import copy
import itertools
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
from scipy.stats import spearmanr

from benchmarks import mdp
from benchmarks.faithfulness.strategies import STRATEGIES
from benchmarks.faithfulness.tasks import Task
from ringfence.monitor.monitor import Monitor
from ringfence.monitor.space import Space
from ringfence.queries import Queries
from ringfence_schemas.policy import Policy

NOISES = (0.01, 0.15, 0.5)
MDP_ROWS = 2_000  # of the training data, with which it compares every query
SPLITS = (1, 10, 100)


@dataclass
class Run:
    strategy: str
    noise: float
    accounts: np.ndarray
    inputs: np.ndarray
    answers: np.ndarray
    fidelity: dict[str, float]  # by thief: the copy's agreement with the victim on real rows


def steal(task: Task, noises: tuple[float, ...] = NOISES) -> Iterator[Run]:
    inputs, labels = task.training
    victim = task.train(inputs, np.eye(labels.max() + 1)[labels])
    truth, rng = victim(task.test).argmax(1), task.thief.rng
    own, shares = task.thief.rows[:1_000], np.bincount(labels) / len(labels)
    for strategy, size, noise in itertools.product(STRATEGIES, task.sizes, noises):
        asked = getattr(task.thief, strategy)(size)
        scores = victim(asked)
        answers = _onto_simplex(scores + rng.normal(0, noise, scores.shape))
        stolen = task.train(asked, answers)
        guesses = stolen(task.test)
        fidelity = {
            "plain": float(np.mean(guesses.argmax(1) == truth)),
            "calibrating": float(
                np.mean((guesses * _tilt(stolen(own), shares)).argmax(1) == truth)
            ),
        }
        accounts = rng.integers(rng.choice(SPLITS), size=size).astype(str).astype(object)
        yield Run(strategy, noise, accounts, asked, answers, fidelity)


def correlations(task: Task, runs: list[Run]) -> dict[str, dict[str, float]]:
    """Spearman's correlation with fidelity, by thief and monitor. A run's accounts are summed."""
    space = Space.fit(task.reference)

    def numeric(inputs: np.ndarray) -> np.ndarray:
        return space.encode(inputs) if space.kind == "text" else inputs

    inputs, labels = (part[:MDP_ROWS] for part in task.training)
    pearson = mdp.PearsonMonitor(mdp.pairs(numeric(inputs), labels))

    def pearson_leakage(run: Run) -> float:
        pairs, leakage = mdp.pairs(numeric(run.inputs), run.answers.argmax(1)), 0.0
        for account in np.unique(run.accounts):
            own = copy.copy(pearson)
            own.reset()
            leakage += own.observe(pairs[run.accounts == account])
        return leakage

    scores = {
        "knowledge": [_knowledge(space, run) for run in runs],
        "query count": [len(run.inputs) for run in runs],
        "summed budget": [len(run.inputs) / run.noise**2 for run in runs],
        "Pearson Monitor": [pearson_leakage(run) for run in runs],
    }
    return {
        thief: {
            name: float(spearmanr(score, [run.fidelity[thief] for run in runs])[0])
            for name, score in scores.items()
        }
        for thief in runs[0].fidelity
    }


def _knowledge(space: Space, run: Run) -> float:
    monitor = Monitor(space)
    monitor.observe(answered(space, run.inputs, run.accounts, run.noise))
    return monitor.measure(run.accounts, Policy().plan).knowledge


def answered(
    space: Space, inputs: np.ndarray, accounts: np.ndarray | str, noise: float = 0.01
) -> Queries:
    """`inputs` as the Monitor hears of them."""
    coords = space.project(space.encode(space.prepare(inputs)))
    accounts = np.broadcast_to(np.asarray(accounts, object), len(coords))
    blank, noises = np.zeros(len(coords)), np.full(len(coords), noise, np.float32)
    return Queries(
        "m", blank, accounts, blank, noises, coords, blank, space.strangeness(coords) > 1
    )


def _tilt(guesses: np.ndarray, shares: np.ndarray) -> np.ndarray:
    """Class weights under which guesses on unlabelled rows average to the classes' usual shares."""
    weights = np.ones(len(shares))
    for _ in range(30):
        tilted = (guesses + 1e-12) * weights
        weights *= shares / (tilted / tilted.sum(1, keepdims=True)).mean(0)
    return weights


def _onto_simplex(scores: np.ndarray) -> np.ndarray:
    ranked = -np.sort(-scores)
    shift = ((ranked.cumsum(1) - 1) / np.arange(1, scores.shape[1] + 1)).max(1, keepdims=True)
    return np.maximum(scores - shift, 0)
