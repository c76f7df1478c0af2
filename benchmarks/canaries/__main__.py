"""python -m benchmarks.canaries"""

import tempfile
from pathlib import Path

from benchmarks.canaries import faults
from benchmarks.canaries.attack import DELTA, audit_head, audit_shards
from ringfence.privacy.empirical import lower_bound

RUNS = (
    ("shards", audit_shards, 4, 30, (faults.none, faults.half_noise, faults.per_account_budget)),
    ("head", audit_head, 4, 12, (faults.none, faults.half_noise)),
)

print("| Protection | Fault | Canaries | Answers | Certified ε | Any mechanism | If Gaussian |")
print("|---|---|---|---|---|---|---|")
for protection, audit, epsilon, datasets, tried in RUNS:
    for fault in tried:
        with tempfile.TemporaryDirectory() as folder, faults.planted(fault, folder):
            members, others, answers = audit(Path(folder), epsilon, datasets)
        bound = lower_bound(members, others, DELTA)
        name = fault.__name__.replace("_", " ")
        print(
            f"| `{protection}` | {name} | {len(members) + len(others):,} "
            f"| {answers:,} | {epsilon} | {bound.epsilon:.2f} | {bound.gaussian_epsilon:.2f} |",
            flush=True,
        )
