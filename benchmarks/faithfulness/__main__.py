"""python -m benchmarks.faithfulness [--tasks NAME ...] [--seeds N ...]"""

import argparse
import sys

import numpy as np

from benchmarks.experiments.tables import print_table
from benchmarks.faithfulness.runs import correlations, steal
from benchmarks.faithfulness.tasks import TASKS


def main() -> None:
    parser = argparse.ArgumentParser(description="Spearman's correlation with a copy's fidelity")
    parser.add_argument("--tasks", nargs="+", choices=TASKS, default=list(TASKS))
    parser.add_argument("--seeds", nargs="+", type=int, default=[200, 201, 202, 203, 204])
    args = parser.parse_args()
    table = []
    for name in args.tasks:
        found = []
        for seed in args.seeds:
            task = TASKS[name](np.random.default_rng(seed))
            runs = list(steal(task))
            found.append(correlations(task, runs))
            print(name, seed, found[-1], file=sys.stderr)
        for thief, monitors in found[0].items():
            cells = [_summary([one[thief][monitor] for one in found]) for monitor in monitors]
            table.append([name, thief, f"{len(found)} × {len(runs)}", *cells])
    print_table(
        "Spearman's correlation with fidelity", ["victim", "thief", "runs", *monitors], table
    )


def _summary(values: list[float]) -> str:
    spread = f" ({min(values):.3f} to {max(values):.3f})" if len(values) > 1 else ""
    return f"{np.mean(values):.3f}{spread}"


if __name__ == "__main__":
    main()
