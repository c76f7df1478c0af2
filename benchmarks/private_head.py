"""Test accuracy of `certify` with its defaults: python -m benchmarks.private_head [TASK]..."""

import sys

import numpy as np
from sklearn.linear_model import LogisticRegression

from benchmarks import private_tasks
from benchmarks.private_tasks import DELTA
from ringfence.privacy.certificate import Certificate
from ringfence.privacy.head import Head
from ringfence.privacy.regression import private_weights

TASKS = ("fashion", "sentences", "spambase", "breast_cancer")


def certify(task, epsilon):
    certificate = Certificate.plan("benchmark", epsilon, DELTA, len(task.train[1]))
    return Head.fit(task.train, (task.reference, None), task.classes, certificate)


def measure(task, epsilon):
    """Accuracies of repeated fits, and of an ordinary fit to the same features."""
    head = certify(task, epsilon)
    train, test = (head.features.apply(inputs) for inputs, _ in (task.train, task.test))
    fits = [head.weights] + [
        private_weights(train, task.train[1], len(task.classes), head.certificate)
        for _ in range(4 if len(train) > 10_000 else 49)
    ]
    accuracies = np.array([np.mean((test @ fit).argmax(1) == task.test[1]) for fit in fits])
    plain = LogisticRegression(alpha=0.1, max_iter=1_000).fit(train, task.train[1])
    return accuracies, plain.score(test, task.test[1]), head.features.width


def main():
    print("| Task | Private rows | ε | Features | Mean accuracy | Worst fit | Without privacy |")
    print("|---|---|---|---|---|---|---|")
    for name in sys.argv[1:] or TASKS:
        task = getattr(private_tasks, name)()
        for epsilon in (1, 8):
            found, plain, width = measure(task, epsilon)
            print(
                f"| {name} | {len(task.train[1]):,} | {epsilon} | {width:,} | {found.mean():.1%} "
                f"| {found.min():.1%} of {len(found)} | {plain:.1%} |",
                flush=True,
            )


if __name__ == "__main__":
    main()
