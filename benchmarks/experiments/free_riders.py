"""Experiment 4: the linker's graph on other data, the free-riders of a multi-discriminator GAN.

python -m benchmarks.experiments.free_riders
"""

from functools import cache
from typing import NamedTuple

import numpy as np
import torch
from scipy.linalg import sqrtm
from sklearn.neural_network import MLPClassifier
from torch.nn.functional import leaky_relu, softplus

from benchmarks import datasets
from benchmarks.experiments.tables import print_table
from ringfence.collusion.coalitions import Coalitions, Finding
from ringfence_schemas.decisions import Evidence

HONEST, REFERENCE_PROBES = 5, 64
STEPS, CHECK_EVERY, BATCH = 2_000, 50, 64
NOISE, HIDDEN, SIDE = 32, 96, 14
PIXELS = SIDE**2
KINSHIP = 0.65  # of the reference probes' widest distance from one another


class Result(NamedTuple):
    caught: int  # this and the next two count clients at each check
    wrong_exclusions: int
    wrong_admissions: int
    frechet: float


def free_riders(responses, reference):
    """Which clients end in one coalition with the reference probes: untrained discriminators."""
    feedback = np.concatenate([reference, responses])
    sizes = np.linalg.norm(feedback, axis=1)
    directions = feedback / sizes[:, None]
    # Trained discriminators push harder than untrained ones, and the same way as one another.
    agreement = (directions @ directions.T - np.eye(len(feedback))).max(axis=1)
    # They also push neighbouring pixels alike, and each sample in a way of its own.
    images = directions.reshape(len(feedback), BATCH, SIDE, SIDE)
    smoothness = sum((images * np.roll(images, 1, axis)).sum(axis=(1, 2, 3)) for axis in (2, 3))
    sameness = np.square(images.mean(axis=1)).sum(axis=(1, 2))
    everyone = np.column_stack([np.log(sizes), agreement, smoothness, sameness])
    everyone /= everyone[: len(reference)].std(axis=0)
    distances = np.linalg.norm(everyone[:, None] - everyone, axis=2)
    reach = KINSHIP * distances[: len(reference), : len(reference)].max()
    graph, alike = Coalitions(), Finding(Evidence("overlap", "They answer the samples alike."))
    for one, row in enumerate(distances):
        # Only ties to the probes count, so a chain of half-trained clients cannot form.
        if near := [str(probe) for probe in np.flatnonzero(row[: len(reference)] <= reach)]:
            graph.accuse(str(one), alike, near, ts=0.0)
    groups = [graph.linked_group(str(one)) for one in range(len(everyone))]
    return np.array([group == groups[0] for group in groups[len(reference) :]])


def _untrained(count):
    shapes = (PIXELS, HIDDEN, PIXELS), (1, HIDDEN, PIXELS), (HIDDEN, 1, HIDDEN)
    return [(torch.rand(count, a, b) * 2 - 1) / fan_in**0.5 for a, b, fan_in in shapes]


def _judge(discriminators, images):
    first, bias, second = discriminators
    return (leaky_relu(images @ first + bias, 0.2) @ second)[..., 0]


def _feedback(discriminators, samples):
    """What each returns to the generator: how to change the samples to please it."""
    copies = samples.detach().repeat(len(discriminators[0]), 1, 1).requires_grad_()
    return torch.autograd.grad(_judge(discriminators, copies).sum(), copies)[0].flatten(1).numpy()


@cache
def _digits():
    """MNIST at 14 x 14, and the hidden layer of a classifier, in which distances are measured."""
    images, labels = datasets.mnist()
    images = images.reshape(-1, SIDE, 2, SIDE, 2).mean(axis=(2, 4)).reshape(-1, PIXELS) / 127.5 - 1
    network = MLPClassifier((48,), early_stopping=True, random_state=0).fit(images, labels)
    return images, lambda rows: np.maximum(rows @ network.coefs_[0] + network.intercepts_[0], 0)


def _frechet(fakes):
    images, features = _digits()
    real, fake = features(images), features(fakes)
    a, b = (np.cov(rows.T) + 1e-6 * np.eye(rows.shape[1]) for rows in (real, fake))
    return float(
        ((real.mean(0) - fake.mean(0)) ** 2).sum() + np.trace(a + b - 2 * sqrtm(a @ b).real)
    )


def train(riders, swap, defend, seed=0, steps=STEPS):
    torch.manual_seed(seed)
    images = torch.tensor(_digits()[0], dtype=torch.float32)
    shares = images[torch.randperm(len(images))].view(HONEST, -1, PIXELS)
    layers = torch.nn.Linear(NOISE, 192), torch.nn.ReLU(), torch.nn.Linear(192, PIXELS)
    generator = torch.nn.Sequential(*layers, torch.nn.Tanh())
    honest = [weights.requires_grad_() for weights in _untrained(HONEST)]
    generating, judging = (
        torch.optim.Adam(weights, 1e-3, (0.5, 0.999))
        for weights in (generator.parameters(), honest)
    )
    riding = np.arange(HONEST + riders) >= HONEST
    excluded, counts = np.zeros_like(riding), np.zeros(3, int)
    for step in range(1, steps + 1):
        fakes = generator(torch.randn(BATCH, NOISE))
        real = shares[:, torch.randint(shares.shape[1], (BATCH,))]
        losses = softplus(-_judge(honest, real)) + softplus(_judge(honest, fakes.detach()))
        judging.zero_grad()
        losses.mean(1).sum().backward()
        judging.step()
        clients = [
            torch.cat([own.detach(), idle])
            for own, idle in zip(honest, _untrained(riders), strict=True)
        ]
        if not excluded.all():
            generating.zero_grad()
            softplus(-_judge(clients, fakes))[~excluded].mean().backward()
            generating.step()
        if step % CHECK_EVERY:
            continue
        if defend:
            probes = _untrained(REFERENCE_PROBES)
            excluded = free_riders(_feedback(clients, fakes), _feedback(probes, fakes))
            wrong = excluded & ~riding, ~excluded & riding
            counts += (excluded & riding).sum(), wrong[0].sum(), wrong[1].sum()
        with torch.no_grad():
            if swap:
                admitted = np.flatnonzero(~excluded)
                source = np.arange(len(riding))
                source[admitted] = admitted[torch.randperm(len(admitted)).numpy()]
                for own, everyones in zip(honest, clients, strict=True):
                    own.copy_(everyones[source[:HONEST]])
    with torch.no_grad():
        return Result(*counts.tolist(), _frechet(generator(torch.randn(5_000, NOISE)).numpy()))


def _row(riders, swap, seeds=2):
    bare, defended = (
        np.array([train(riders, swap, defend, seed) for seed in range(seeds)])
        for defend in (False, True)
    )
    caught, wronged, missed = defended[:, :3].sum(axis=0).astype(int)
    rates = (f"{caught / max(caught + e, 1):.1%}" if riders else "–" for e in (wronged, missed))
    distances = (f"{runs[:, 3].mean():.1f}" for runs in (bare, defended))
    return riders, "yes" if swap else "no", *rates, wronged, missed, *distances


def main():
    headings = ["Free-riders", "Swapping", "Precision", "Recall", "Wrong exclusions"]
    headings += ["Wrong admissions", "Fréchet, undefended", "Fréchet, defended"]
    rows = (_row(riders, swap) for swap in (False, True) for riders in range(6))
    print_table("Free-riders among five honest clients", headings, rows)


if __name__ == "__main__":
    main()
