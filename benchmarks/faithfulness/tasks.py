"""The victims. A thief knows the preprocessing and architecture, and trains on the answers."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from scipy import sparse
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.linear_model import LogisticRegression

from benchmarks import datasets
from benchmarks.faithfulness.strategies import TextThief, Thief

Model = Callable[[np.ndarray], np.ndarray]  # inputs to probabilities
Trainer = Callable[[np.ndarray, np.ndarray], Model]  # from inputs and target probabilities


@dataclass
class Task:
    train: Trainer
    training: datasets.Data
    reference: np.ndarray
    test: np.ndarray
    thief: Thief
    sizes: tuple[int, ...]


def cnn(rng: np.random.Generator) -> Task:
    """Fashion-MNIST; the foreign rows are MNIST digits."""
    images, labels = datasets.fashion_mnist()
    training, reference, test, pool = _deal(rng, images, labels, 20_000, 5_000, 2_000, 30_000)
    thief = Thief(pool[0].astype("f4"), pool[1], datasets.mnist()[0].astype("f4"), rng)
    return Task(_train_cnn, training, reference[0], test[0], thief, (50, 200, 800, 3_200))


def topics(rng: np.random.Generator) -> Task:
    """The first 40 words of Reuters stories in eight topics; the foreign rows are film reviews."""
    stories, labels = datasets.reuters()
    common = np.argsort(-np.bincount(labels))[:8]
    kept = np.isin(labels, common)
    labels = np.unique(labels[kept], return_inverse=True)[1]
    return _text_task(rng, leads(stories[kept], 40), labels, datasets.sentence_polarity()[0])


def sentiment(rng: np.random.Generator) -> Task:
    """Sentences from film reviews; the foreign rows are the first 20 words of Reuters stories."""
    return _text_task(rng, *datasets.sentence_polarity(), leads(datasets.reuters()[0], 20))


def linear(rng: np.random.Generator) -> Task:
    """Spambase; the foreign rows are real ones with their columns shuffled and rescaled."""
    rows, labels = datasets.spambase()
    training, reference, test, pool = _deal(rng, rows, labels, 1_200, 1_000, 800, 1_597)
    mean, spread = pool[0].mean(0), pool[0].std(0)
    foreign = (pool[0] / spread)[:, rng.permutation(len(spread))] * spread

    def train(inputs: np.ndarray, targets: np.ndarray) -> Model:
        model = _softmax_regression((inputs - mean) / spread, targets, 1)
        return lambda asked: model((asked - mean) / spread)

    thief, unseen = Thief(*pool, foreign, rng), np.concatenate([reference[0], test[0]])
    return Task(train, training, reference[0], unseen, thief, (25, 100, 400, 1_500))


TASKS = {"cnn": cnn, "topics": topics, "sentiment": sentiment, "linear": linear}


def leads(stories: np.ndarray, words: int) -> np.ndarray:
    return np.array([" ".join(story.split()[:words]) for story in stories], object)


def _deal(
    rng: np.random.Generator, rows: np.ndarray, labels: np.ndarray, *sizes: int
) -> list[datasets.Data]:
    hands = np.split(rng.permutation(len(rows)), np.cumsum(sizes))[:-1]
    return [(rows[hand], labels[hand]) for hand in hands]


def _text_task(
    rng: np.random.Generator, texts: np.ndarray, labels: np.ndarray, foreign: np.ndarray
) -> Task:
    training, reference, test, pool = _deal(rng, texts, labels, 2_000, 2_000, 1_000, 5_000)
    words = TfidfVectorizer(sublinear_tf=True, min_df=2).fit(pool[0])

    def train(inputs: np.ndarray, targets: np.ndarray) -> Model:
        model = _softmax_regression(words.transform(inputs), targets, 10)
        return lambda asked: model(words.transform(asked))

    thief, unseen = TextThief(*pool, foreign, rng), np.concatenate([reference[0], test[0]])
    return Task(train, training, reference[0], unseen, thief, (50, 200, 800, 3_200))


def _softmax_regression(features, targets: np.ndarray, c: float) -> Model:
    """Soft targets, as one weighted copy of each row for each class."""
    rows, classes = targets.shape
    stack = sparse.vstack if sparse.issparse(features) else np.vstack
    model = LogisticRegression(alpha=1 / c, max_iter=300)
    model.fit(
        stack([features] * classes), np.arange(classes).repeat(rows), targets.T.ravel() + 1e-6
    )
    return model.predict_proba


def _train_cnn(images: np.ndarray, targets: np.ndarray) -> Model:
    import torch
    from torch import nn

    def tensor(rows: np.ndarray):
        return torch.tensor(rows / 128 - 0.5, dtype=torch.float32).view(-1, 1, 28, 28)

    torch.manual_seed(0)
    network = nn.Sequential(
        *(nn.Conv2d(1, 8, 5, 2, 2), nn.ReLU(), nn.Conv2d(8, 16, 3, 2, 1), nn.ReLU()),
        *(nn.Flatten(), nn.Linear(16 * 7 * 7, 64), nn.ReLU(), nn.Linear(64, targets.shape[1])),
    )
    inputs, wanted = tensor(images), torch.tensor(targets, dtype=torch.float32)
    steps = 200 + len(images) // 10
    optimiser = torch.optim.Adam(network.parameters(), fused=True)
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimiser, 0.005, total_steps=steps)
    for batch in torch.randint(len(images), (steps, 48)):
        optimiser.zero_grad()
        nn.functional.cross_entropy(network(inputs[batch]), wanted[batch]).backward()
        optimiser.step()
        schedule.step()
    return lambda asked: network(tensor(asked)).softmax(1).detach().numpy()
