"""What black-box noise costs callers and what flooding gains: python -m benchmarks.private_noise"""

import numpy as np
from sklearn.neural_network import MLPClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from benchmarks import private_tasks
from ringfence.guard import Guard
from ringfence.privacy.mechanism import MechanismSettings
from ringfence.profile import Profile
from ringfence_schemas.policy import Policy

KEYS, FLOODED, COPIES = 5, 25, 3_000


def released(guard, profile, predict, rows, noise, strangeness=None):
    space = profile.space
    coords = space.project(space.encode(space.prepare(rows)))
    strangeness = (
        space.strangeness(coords) if strangeness is None else np.full(len(rows), strangeness)
    )
    accepted = guard.mechanism.accept({"output": predict(rows)}, len(rows))
    return guard.mechanism.release(accepted, coords, strangeness, np.full(len(rows), noise))[
        "output"
    ]


def measure(task):
    model = make_pipeline(StandardScaler(), MLPClassifier(64, early_stopping=True, random_state=0))
    predict = model.fit(task.train[0][:10_000], task.train[1][:10_000]).predict_proba
    profile, policy, rng = Profile.fit(task.reference), Policy(), np.random.default_rng(0)
    rows, labels = task.test
    bare = predict(rows).argmax(1)
    guards = [Guard(predict, profile) for _ in range(KEYS)]
    honest = np.array(
        [
            np.concatenate([guard.predict("ann", part) for part in np.array_split(rows, 100)])
            for guard in guards
        ]
    ).argmax(-1)
    remote = [released(g, profile, predict, rows, policy.off_support_noise, 2) for g in guards]

    def flooding_error(guard):
        gaps = []
        for row in rows[:FLOODED]:
            copies = row + rng.normal(size=(COPIES, len(row))) * 0.01 * task.reference.std(0)
            mean = released(guard, profile, predict, copies, policy.min_noise).mean(0)
            gaps.append(np.linalg.norm(mean - predict(row[None])[0]))
        return f"{np.median(gaps):.4f}"

    shares = bare == labels, honest == labels, honest != bare, np.argmax(remote, -1) == bare
    fieldless = Guard(predict, profile, settings=MechanismSettings(field=0))
    return [f"{share.mean():.2%}" for share in shares] + [
        *map(flooding_error, (fieldless, guards[0]))
    ]


if __name__ == "__main__":
    print("| Task | Bare | Protected | Flipped | Class kept off-support | No field | With field |")
    print("|---|---|---|---|---|---|---|")
    for name in ("fashion_pixels", "spambase"):
        print("|", " | ".join([name, *measure(getattr(private_tasks, name)())]), "|", flush=True)
