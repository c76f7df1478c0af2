"""python -m benchmarks.canaries"""

import tempfile
from pathlib import Path

from benchmarks.canaries import faults
from benchmarks.canaries.attack import DELTA, audit_head, audit_shards
from ringfence.privacy.empirical import lower_bound

EPSILON = 4
RUNS = (  # with the number of data sets
    ("shards", audit_shards, faults.none, 20),
    ("shards", audit_shards, faults.half_noise, 20),
    ("shards", audit_shards, faults.per_account_budget, 4),
    ("head", audit_head, faults.none, 8),
    ("head", audit_head, faults.half_noise, 8),
)

print("| Protection | Fault | Canaries | Answers | Certified ε | Any mechanism | If Gaussian |")
print("|---|---|---|---|---|---|---|")
for protection, audit, fault, datasets in RUNS:
    with tempfile.TemporaryDirectory() as folder, faults.planted(fault, folder):
        members, others, answers = audit(Path(folder), EPSILON, datasets)
    bound = lower_bound(members, others, DELTA)
    print(
        f"| `{protection}` | {fault.__name__.replace('_', ' ')} | {len(members) + len(others):,} "
        f"| {answers:,} | {EPSILON} | {bound.epsilon:.2f} | {bound.gaussian_epsilon:.2f} |",
        flush=True,
    )
