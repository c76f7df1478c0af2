"""python -m benchmarks.faithfulness.calibration: who is off-support, and what a plan buys."""

from collections.abc import Iterator

import numpy as np

from benchmarks import datasets
from benchmarks.experiments.tables import print_table
from benchmarks.faithfulness.runs import answered
from benchmarks.faithfulness.strategies import TextThief, Thief
from benchmarks.faithfulness.tasks import leads
from ringfence.monitor.monitor import Monitor
from ringfence.monitor.space import Space

PROBES, FRESH, PLAN = 1_000, 10_000, 2_000
KINDS = ("honest", "shifted", "uniform", "synthetic", "unit", "augmented", "foreign")


def sources() -> Iterator[tuple[str, datasets.Data, np.ndarray]]:
    """Each data set, with foreign rows of the same shape."""
    fashion, digits, spam = datasets.fashion_mnist(), datasets.mnist(), datasets.spambase()
    stories, topics = datasets.reuters()
    reviews, mushrooms = datasets.sentence_polarity(), datasets.mushroom()
    yield "Fashion-MNIST", fashion, digits[0]
    yield "MNIST", digits, fashion[0]
    yield "Spambase", spam, spam[0][:, ::-1]
    yield "Mushroom", mushrooms, mushrooms[0][:, ::-1]
    yield "Reuters", (leads(stories, 40), topics), reviews[0]
    yield "Film reviews", reviews, leads(stories, 20)


def device_shift(rows: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Another gain (±6%) and offset (±1.5% of the range) for each row."""
    low, high = rows.min(0), rows.max(0)
    gain, offset = rng.normal((1, 0), (0.06, 0.015), (len(rows), 2)).T[..., None]
    return (rows * gain + (high - low) * offset).clip(low, high)


def probes(
    fresh: np.ndarray, foreign: np.ndarray, rng: np.random.Generator
) -> dict[str, np.ndarray]:
    thief = (TextThief if fresh.ndim == 1 else Thief)(fresh, fresh, foreign, rng)
    found = {"honest": fresh, "foreign": thief.foreign(PROBES)}
    if isinstance(thief, TextThief):
        gibberish = np.array([text[::-1] for text in thief.natural(PROBES)], object)
        words = rng.choice(thief.vocabulary, PROBES)
        return found | {"uniform": gibberish, "synthetic": thief.synthetic(PROBES), "unit": words}
    if fresh.dtype == object:
        columns = [rng.choice(np.unique(column), PROBES) for column in fresh.T]
        return found | {"uniform": np.column_stack(columns)}
    low, high, shape = fresh.min(0), fresh.max(0), (PROBES, fresh.shape[1])
    steps = 0.4 * fresh.std(0) * rng.choice([-1, 1], (4, *shape)).sum(0)
    return found | {
        "shifted": device_shift(fresh, rng),
        "uniform": rng.uniform(low, high, shape),
        "synthetic": thief.synthetic(PROBES),
        "unit": np.diag(high),
        "augmented": (thief.natural(PROBES) + steps).clip(low, high),
    }


def strange_share(space: Space, rows: np.ndarray) -> float:
    return float(answered(space, rows, "a").off_support.mean())


def charged_share(space: Space, rows: np.ndarray) -> float:
    """Equivalent queries for each row, when the plan is as large as `rows`."""
    monitor = Monitor(space)
    monitor.observe(answered(space, rows, "a"))
    return monitor.measure(["a"], len(rows)).equivalent / len(rows)


def main() -> None:
    strange, charged = [], []
    for name, (rows, labels), foreign in sources():
        rng = np.random.default_rng(100)
        order = rng.permutation(len(rows))
        for size in (300, min(5_000, len(rows) // 2)):
            space, rest = Space.fit(rows[order[:size]]), order[size : size + FRESH]
            asked = probes(rows[rest], foreign, rng)
            shares = [f"{strange_share(space, asked[k]):.2%}" if k in asked else "" for k in KINDS]
            strange.append([name, size, *shares])
            classes = np.argsort(-np.bincount(labels), kind="stable")[:10]
            half, one = (rest[np.isin(labels[rest], c)] for c in (classes[::2], classes[:1]))
            callers = rest[:50], *(np.resize(some, PLAN) for some in (rest, half, one, rest[:5]))
            charged.append([name, size, *(f"{charged_share(space, rows[c]):.2f}" for c in callers)])
    print_table("Share of rows that are off-support", ["data", "reference", *KINDS], strange)
    callers = ["all, plan 50", "all", "half the classes", "one class", "five rows"]
    print_table("Equivalent queries a row", ["data", "reference", *callers], charged)


if __name__ == "__main__":
    main()
