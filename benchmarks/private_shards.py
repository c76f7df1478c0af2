"""`shards` on Fashion-MNIST, and its plot beside `head`: python -m benchmarks.private_shards"""

from pathlib import Path

import numpy as np
import torch
from matplotlib.figure import Figure

from benchmarks import private_tasks
from benchmarks.private_head import certify
from benchmarks.private_tasks import DELTA
from ringfence.guard import Guard
from ringfence.keys import Key
from ringfence.policy.gate import Refusal
from ringfence.privacy.accountant import mu_for
from ringfence.privacy.feature_map import FeatureMap
from ringfence.privacy.regression import minimise
from ringfence.privacy.settings import MechanismSettings
from ringfence.privacy.shards import assign_shards
from ringfence.profile import Profile
from ringfence_schemas.policy import Policy

PLOT = Path(__file__).parents[1] / "docs" / "accuracy-against-queries.svg"
HIDDEN, STEPS = 32, 60
ROWS_AN_ACCOUNT = 5


def train_ensemble(features, labels, shards):
    """One small network a shard, trained side by side. No shard's rows reach another's weights."""
    shard = assign_shards(range(len(labels)), shards, Key(bytes(16)))
    inputs = torch.zeros(shards, np.bincount(shard).max(), features.shape[1])
    targets = torch.zeros(*inputs.shape[:2], labels.max() + 1)
    for at in range(shards):
        own = np.flatnonzero(shard == at)
        inputs[at, : len(own)] = torch.tensor(features[own])
        targets[at, range(len(own)), labels[own]] = 1
    torch.manual_seed(0)
    first = (0.3 * torch.randn(shards, inputs.shape[2], HIDDEN)).requires_grad_()
    last = torch.zeros(shards, HIDDEN, targets.shape[2], requires_grad=True)
    optimiser = torch.optim.Adam([first, last], 0.03)
    for _ in range(STEPS):
        optimiser.zero_grad()
        (-(((inputs @ first).relu() @ last).log_softmax(2) * targets).sum()).backward()
        optimiser.step()

    @torch.no_grad()
    def votes(rows):
        """Rows by shards."""
        batches = torch.tensor(rows, dtype=torch.float32).split(100)
        return torch.cat([((batch @ first).relu() @ last).argmax(2).T for batch in batches]).numpy()

    return votes


def serve_until_refused(votes, profile, epsilon):
    """New accounts send test images until the lifetime cap refuses even one."""
    images, labels = private_tasks.fashion_pixels().test
    settings = MechanismSettings(shards=votes.shape[1], epsilon=epsilon, dataset="fashion")
    guard = Guard(
        lambda _: votes[asked],
        profile,
        output="label:10",
        settings=settings,
        policy=Policy(service_reserve=0),
    )
    right, batch = [], ROWS_AN_ACCOUNT
    while batch and len(right) < len(labels):
        asked = slice(len(right), len(right) + batch)
        try:
            right += list(guard.predict(f"{asked}", images[asked]) == labels[asked])
        except Refusal:
            batch -= 1
    return len(right), np.mean(right)


def plot(task, ensembles):
    """At ε = 1, with the even noise that lets each protection answer exactly so many queries."""
    head, labels, rng = certify(task, 1), task.test[1], np.random.default_rng(0)
    train, test = (head.features.apply(inputs) for inputs, _ in (task.train, task.test))
    secret = minimise(train, task.train[1], 10, head.certificate)
    curves = {"head": (test @ head.weights, 0)}  # clean scores, and their sensitivity
    for votes in ensembles:
        shares = np.stack([(votes == label).mean(1) for label in task.classes], 1)
        curves[f"shards, {votes.shape[1]:,} networks"] = shares, 2**0.5 / votes.shape[1]
    curves["fixed noise on each query"] = test @ secret, head.certificate.sensitivity
    queries = np.logspace(2, 6, 17)
    axes = Figure(figsize=(6.4, 3.8), layout="constrained").add_subplot()
    print("\n| Queries | 100 | 1,000 | 10,000 | 100,000 | 1,000,000 |\n|---|---|---|---|---|---|")
    for name, (scores, sensitivity) in curves.items():
        noises = sensitivity * np.sqrt(queries) / mu_for(1, DELTA)
        accuracy = [np.mean(rng.normal(scores, noise).argmax(1) == labels) for noise in noises]
        axes.semilogx(queries, 100 * np.array(accuracy), label=name)
        print("|", " | ".join([name, *(f"{share:.1%}" for share in accuracy[::4])]), "|")
    axes.set(xlabel="queries answered", ylabel="accuracy (%)", ylim=(0, 100), xlim=(1e2, 1e6))
    axes.set_title("Fashion-MNIST at ε = 1, δ = 10⁻⁵")
    axes.grid(alpha=0.3)
    axes.legend(fontsize="small", loc="upper right", bbox_to_anchor=(1, 0.88))
    axes.figure.savefig(PLOT, metadata={"Date": None, "Creator": None})


def main():
    task = private_tasks.fashion()
    public = FeatureMap.fit(task.reference, 20)
    train, test = public.apply(task.train[0]), public.apply(task.test[0])
    ensembles = [train_ensemble(train, task.train[1], shards)(test) for shards in (500, 2_000)]
    profile = Profile.fit(private_tasks.fashion_pixels().reference)
    print("| Networks | ε | Queries answered | Accuracy | Same queries, no noise |")
    print("|---|---|---|---|---|")
    for votes, epsilon in ((ensembles[0], 1), (ensembles[0], 8), (ensembles[1], 1)):
        answered, accuracy = serve_until_refused(votes, profile, epsilon)
        majority = [np.bincount(row).argmax() for row in votes[:answered]]
        clean = np.mean(majority == task.test[1][:answered])
        print(f"| {votes.shape[1]:,} | {epsilon} | {answered:,} | {accuracy:.1%} | {clean:.1%} |")
    plot(task, ensembles)


if __name__ == "__main__":
    main()
