"""Ringfence around a `predict` function, with no server."""

import numpy as np
from sklearn.datasets import load_digits
from sklearn.linear_model import LogisticRegression

from ringfence import Guard, Policy, Refusal

rows, labels = load_digits(return_X_y=True)
model = LogisticRegression(max_iter=2000).fit(rows[0::3], labels[0::3])
guard = Guard(model.predict_proba, reference=rows[1::3], policy=Policy(plan=200))

print("alice:", guard.predict("alice", rows[2:3]))

# Fifty accounts ask for jittered copies of ten inputs.
rng, answered = np.random.default_rng(0), 0
for turn in range(2_000):
    copy = rows[5 + 3 * rng.integers(10)] + rng.normal(0, 0.3, 64)
    try:
        answered += len(guard.predict(f"bot-{turn % 50}", [copy]))
    except Refusal:
        continue

for coalition in guard.report().coalitions:
    print(f"{len(coalition.members)} accounts linked; they got {answered} of 2,000 answers")
    print(*(evidence.summary for evidence in coalition.evidence), sep="\n")
