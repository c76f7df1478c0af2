"""A customer inside its plan, through the real sidecar in front of MLServer."""

import numpy as np
import pytest
import requests
from sklearn.ensemble import HistGradientBoostingClassifier
from sklearn.neural_network import MLPClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from benchmarks.datasets import fashion_mnist, spambase
from ringfence_services.launch import launch_sidecar
from tests.sidecar.test_serve import infer, scores
from tests.support.servers import mlserver


def image_model():
    network = MLPClassifier((32,), early_stopping=True, random_state=0)
    return make_pipeline(StandardScaler(), network), *fashion_mnist(), 8_000


def tabular_model():
    return HistGradientBoostingClassifier(max_iter=30, random_state=0), *spambase(), 2_500


@pytest.mark.parametrize("task", [image_model, tabular_model])
def test_a_whole_plan_is_served_within_half_a_point_of_the_bare_model(task, tmp_path):
    model, rows, labels, plan = task()
    order = np.random.default_rng(0).permutation(len(rows))
    test, reference, train = np.split(order[: plan + 5_000], [plan, plan + 600])
    rows = rows.astype(float)
    model.fit(rows[train], labels[train])
    np.save(tmp_path / "reference.npy", rows[reference])
    flags = "--model", "m", "--reference", tmp_path / "reference.npy", "--plan", plan
    (tmp_path / "server").mkdir()
    with (
        mlserver(tmp_path / "server", {"m": model}) as upstream,
        launch_sidecar(tmp_path / "data", "--upstream", upstream, *flags) as sidecar,
        requests.Session() as session,
    ):
        batches = np.array_split(rows[test], 100)
        answers = np.concatenate([scores(infer(sidecar, "ann", b, session)) for b in batches])
    assert answers.min() >= 0
    assert np.allclose(answers.sum(axis=1), 1)
    served, bare = (
        (answers.argmax(axis=1) == labels[test]).mean(),
        model.score(rows[test], labels[test]),
    )
    assert served > bare - 0.005
