"""Plants canary records by coin toss, then asks a sidecar which of them are in.

The attacker is given every advantage that the proof allows: it knows all other records, chose the
training algorithm, and faces no field, no coarse grid and no reserve.
"""

import math
from contextlib import contextmanager
from typing import NamedTuple

import numpy as np
import requests

from ringfence.privacy.accountant import mu_for
from ringfence.privacy.certificate import Certificate
from ringfence.privacy.head import Head
from ringfence.profile import Profile
from ringfence_services.demo.model_server import model_server
from ringfence_services.launch import launch_sidecar

DELTA = 1e-5
ACCOUNTS = 16
PER_DATASET = 50  # canaries; each has a shard and two classes to itself
ANSWERS = 12  # that the lifetime cap allows at the least noise
BARE = "--field", 0, "--off-support-field", 0, "--grid", 1e-6, "--service-reserve", 0


class Trials(NamedTuple):
    members: np.ndarray
    others: np.ndarray
    answers: int


def _ask(session, url, model, account, rows):
    """The answers and their stated noise, or None once this account is refused."""
    tensor = {"name": "x", "datatype": "FP64", "shape": rows.shape, "data": rows.ravel().tolist()}
    response = session.post(
        f"{url}/v2/models/{model}/infer",
        json={"inputs": [tensor]},
        headers={"X-Account-Id": account},
        timeout=120,
    )
    if response.status_code in (413, 429):
        return None
    response.raise_for_status()
    output = response.json()["outputs"][0]
    return np.reshape(output["data"], output["shape"]), float(response.headers["Ringfence-Noise"])


@contextmanager
def _sidecar(folder, predict, reference, tables, *flags):
    """Serves models 0, 1, ..., each with the settings of its line in `tables`."""
    (folder / "profile").write_bytes(Profile.fit(reference).to_bytes())
    config = folder / "models.toml"
    config.write_text("".join(f"[models.{at}]\n{table}\n" for at, table in enumerate(tables)))
    flags = *flags, *BARE, "--config", config, "--reference", folder / "profile"
    with (
        model_server(predict, "scores") as upstream,
        launch_sidecar(folder / "data", "--upstream", upstream, *flags) as sidecar,
        requests.Session() as session,
    ):
        yield lambda *question: _ask(session, sidecar.url, *question)


def audit_shards(folder, epsilon, datasets):
    """A canary turns its shard's vote from one class to another: the whole sensitivity."""
    rng = np.random.default_rng()
    included = rng.random((datasets, PER_DATASET)) < 0.5
    classes = 2 * PER_DATASET
    # The other shards vote evenly, and are so many that noise seldom takes a score below zero.
    noise = 1 / (3 * classes)
    shards = round(math.sqrt(2 * ANSWERS) / (mu_for(epsilon, DELTA) * noise))
    attacked = 0

    def ensemble(rows):
        votes = np.full((len(rows), shards, classes), 1 / classes)
        votes[:, :PER_DATASET] = np.eye(classes)[2 * np.arange(PER_DATASET) + included[attacked]]
        return votes

    flags = "--shards", shards, "--epsilon", epsilon, "--output", f"scores=probabilities:{classes}"
    flags += "--min-noise", noise, "--max-noise", 1.2 * noise, "--largest-share", 0.15
    tables = [f'dataset = "{at}"' for at in range(datasets)]
    scores, count = np.empty(included.shape), 0
    with _sidecar(folder, ensemble, rng.normal(size=(300, 8)), tables, *flags) as ask:
        for attacked in range(datasets):
            answers = []
            for account in range(ACCOUNTS):  # it moves on when refused, and never repeats an input
                name, room = f"{attacked}-{account}", len(answers) + ANSWERS // 2
                while len(answers) < room and (got := ask(attacked, name, rng.normal(size=(1, 8)))):
                    answers.append(got)
            weights = [stated**-2 for _, stated in answers]
            mean = np.average([answer[0] for answer, _ in answers], axis=0, weights=weights)
            scores[attacked], count = mean[1::2] - mean[::2], count + len(answers)
    return Trials(scores[included], scores[~included], count)


def audit_head(folder, epsilon, datasets, canaries=500, classes=50):
    """Each canary is a reference row, so that whitening gives it a direction to itself."""
    rng = np.random.default_rng()
    rows = rng.normal(size=(canaries, 64))
    labels = np.arange(canaries) % classes
    included = rng.random((datasets, canaries)) < 0.5
    certificate = Certificate.plan("canaries", epsilon, DELTA, 1_000_000)
    tables = []
    for at, chosen in enumerate(included):
        reference = rows, rng.permutation(labels)
        head = Head.fit((rows[chosen], labels[chosen]), reference, range(classes), certificate)
        (folder / f"{at}.head").write_bytes(head.to_bytes())
        tables.append(f"head = '{folder / f'{at}.head'}'")
    scores = np.empty(included.shape)
    flags = "--output", "scores=logits", "--min-noise", 1e-3, "--off-support-noise", 1e-3
    with _sidecar(folder, lambda features: features, rows, tables, *flags) as ask:
        for at in range(datasets):
            answers = [ask(at, f"{at}-{account}", rows)[0] for account in range(ACCOUNTS)]
            logits = np.mean(answers, axis=0)
            logits -= logits.mean(axis=1, keepdims=True)
            scores[at] = logits[np.arange(canaries), labels] / logits.std()
    return Trials(scores[included], scores[~included], datasets * ACCOUNTS * canaries)
