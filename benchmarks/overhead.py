"""What Ringfence adds to ResNet-50 at 224 x 224, and whether that grows with the queries seen.

Times are CPU time on one thread, through the library's `Guard`: checking, encoding, charging,
linking, the Monitor and noise. Images are 2 x 2 collages of Fashion-MNIST in three colour planes.
"""

import argparse
import time
from collections.abc import Callable, Iterator

import numpy as np
import timm
import torch
from threadpoolctl import threadpool_limits

from benchmarks import datasets
from benchmarks.experiments.tables import print_table
from ringfence.guard import Guard
from ringfence.profile import Profile

START, ACCOUNTS, SECONDS_A_QUERY = 1_800_000_000, 2_000, 0.1
SAMPLE, BULK = 256, 50


class Traffic:
    """Distinct images from random accounts, on a simulated clock."""

    def __init__(self, seed: int = 0) -> None:
        self._rng, self._tiles = np.random.default_rng(seed), datasets.fashion_mnist()[0]
        self.sent = 0

    def images(self, count: int) -> np.ndarray:
        tiles = self._tiles[self._rng.integers(len(self._tiles), size=count * 12)]
        collage = tiles.reshape(count, 3, 2, 2, 28, 28).swapaxes(3, 4).reshape(count, 3, 56, 56)
        return (collage / np.float32(255)).repeat(4, 3).repeat(4, 2)

    def send(self, guard: Guard, requests: int, rows: int) -> float:
        """CPU seconds a query spent in `guard`."""
        spent = 0.0
        for _ in range(requests):
            account, images = f"account-{self._rng.integers(ACCOUNTS)}", self.images(rows)
            began = time.process_time()
            guard.predict(account, images, START + self.sent * SECONDS_A_QUERY)
            spent += time.process_time() - began
            self.sent += rows
        return spent / (requests * rows)


class Timed:
    def __init__(self, predict: Callable[[np.ndarray], np.ndarray]) -> None:
        self._predict, self.seconds = predict, 0.0

    def __call__(self, images: np.ndarray) -> np.ndarray:
        began = time.process_time()
        scores = self._predict(images)
        self.seconds += time.process_time() - began
        return scores


def beside_the_model(profile: Profile, predict: Callable) -> Iterator[list[object]]:
    for rows, requests in ((1, 100), (16, 6)):
        model, traffic = Timed(predict), Traffic()
        guard = Guard(model, profile)
        traffic.send(guard, 2, rows)
        model.seconds = 0
        whole = traffic.send(guard, requests, rows)
        own = model.seconds / (rows * requests)
        yield [rows, f"{own * 1e3:.1f}", f"{(whole - own) * 1e3:.2f}", f"{whole / own - 1:.1%}"]


def as_history_grows(profile: Profile, scores: np.ndarray, most: int) -> Iterator[list[object]]:
    """One stored answer stands for the model, whose outputs do not change Ringfence's work."""
    guard, traffic = Guard(lambda images: scores.repeat(len(images), 0), profile), Traffic()
    for seen in (most // 100, most // 10, most):
        if (missing := (seen - traffic.sent) // BULK) > 0:
            traffic.send(guard, missing, BULK)
        yield [f"{traffic.sent:,}", f"{traffic.send(guard, SAMPLE, 1) * 1e3:.2f}"]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--queries", type=int, default=50_000, help="the longest history")
    args = parser.parse_args()
    torch.set_num_threads(1)
    network = timm.create_model("resnet50.a1_in1k", pretrained=True).eval()

    def predict(images: np.ndarray) -> np.ndarray:
        with torch.inference_mode():
            return network((torch.from_numpy(images) - 0.45) / 0.225).softmax(1).numpy()

    reference = Traffic(seed=1).images(600)
    with threadpool_limits(1):
        profile, scores = Profile.fit(reference), predict(reference[:1])
        headings = ["images a request", "ResNet-50, ms an image", "Ringfence, ms an image", "added"]
        print_table("In front of ResNet-50", headings, beside_the_model(profile, predict))
        rows = as_history_grows(profile, scores, args.queries)
        print_table("Cost against history", ["queries seen", "Ringfence, ms a query"], rows)


if __name__ == "__main__":
    main()
