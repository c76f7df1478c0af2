import math

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from sklearn.neighbors import KNeighborsClassifier

from ringfence.keys import Key
from ringfence.privacy.shards import assign_shards
from ringfence_schemas.errors import InputError
from ringfence_schemas.policy import Policy
from tests.support.digits import digits

SHARDS = {"shards": 5, "epsilon": 1, "dataset": "d"}
SENSITIVITY = math.sqrt(2) / 5
HOSTILE = st.floats() | st.sampled_from([0, 1, -1e308, 1e308, 5e-324])
CELLS = HOSTILE | st.none() | st.text(max_size=1) | st.integers(-(10**400), 10**400)


@pytest.mark.parametrize(
    ("output", "width", "noise_scale"),
    [
        ("y=probabilities:3", 3, 1),
        ("y=probabilities:2", 1, 1),
        ("y=logits:3", 3, 1),
        ("y=logits:2", 1, 1),
        ("y=label:3", 1, 1),
        ("y=value:-5..5:width=3", 3, math.sqrt(3 / 2)),
        ("y=embedding:width=3", 3, math.sqrt(3 / 2)),
    ],
)
@settings(derandomize=True, deadline=None, max_examples=40)
@given(data=st.data())
def test_no_vote_moves_the_mean_past_the_sensitivity(build, output, width, noise_scale, data):
    mechanism = build(output, **SHARDS)
    cells, dtype = data.draw(st.sampled_from([(HOSTILE, float), (CELLS, object)]))
    votes = data.draw(st.lists(cells, min_size=6 * width, max_size=6 * width))
    votes = np.array(votes, dtype).reshape(1, 6, width)
    one, other = (mechanism.accept({"y": part}, 1)["y"] for part in (votes[:, :5], votes[:, 1:]))
    assert np.linalg.norm(one - other) / noise_scale <= SENSITIVITY * (1 + 1e-12)


def test_an_added_record_changes_one_real_model_only(build):
    key, mechanism = Key(bytes(16)), build("y=label:10", **SHARDS)
    queries = digits().reference[:100]

    def mean_vote(ids, rows, labels):
        shard = assign_shards(ids, 5, key)
        models = (
            KNeighborsClassifier(1).fit(rows[shard == s], labels[shard == s]) for s in range(5)
        )
        votes = np.column_stack([model.predict(queries) for model in models])
        return mechanism.accept({"y": votes}, len(queries))["y"]

    rows, labels = digits().rows[:300], digits().labels[:300]
    before = mean_vote(range(300), rows, labels)
    for label in (0, 9, 99):
        after = mean_vote(["new", *range(300)], np.r_[queries[:1], rows], np.r_[label, labels])
        assert np.linalg.norm(after - before, axis=1).max() <= SENSITIVITY * (1 + 1e-12)
    assert not np.array_equal(before, after)


def test_shards_are_even_and_keyed():
    one, other = (assign_shards(range(4000), 4, Key(bytes([at]) * 16)) for at in (1, 2))
    assert np.bincount(one).min() > 900
    assert 0.2 < np.mean(one == other) < 0.3


@pytest.mark.parametrize(
    ("output", "spread"), [("y=probabilities:2", 0.02), ("y=value:0..1:width=2", 0.02)]
)
def test_the_noise_is_what_the_proof_needs(build, answer, output, spread):
    mechanism = build(output, field=0, **SHARDS)
    noisy = answer(mechanism, {"y": np.full((5000, 5, 2), 0.5)}, noise=spread)["y"]
    assert np.std(noisy @ [1, -1]) / math.sqrt(2) == pytest.approx(spread, rel=0.06)


@pytest.mark.parametrize(
    "raw",
    [None, {}, {"p": np.ones((3, 2, 5))}, {"p": np.ones(7)}, {"p": np.full((3, 5, 2), np.nan)}],
)
def test_a_failure_looks_like_an_even_vote(build, answer, raw):
    mechanism = build("p=probabilities:no|yes", "l=label", field=0, **SHARDS)
    released = answer(mechanism, raw, digits().rows[:3], noise=0)
    assert released["p"].tolist() == [[0.5, 0.5]] * 3
    assert released["l"].tolist() == ["no"] * 3
    assert mechanism.failures == 3


def test_an_upstream_that_averages_is_taken_at_its_word(build):
    mechanism = build("p=probabilities:2", shards_averaged=True, **SHARDS)
    assert np.allclose(mechanism.accept({"p": np.array([[0.2, 0.8]])}, 1)["p"], [[0.2, 0.8]])
    assert mechanism.describe()["operator_asserted"]


def test_default_noise_suits_the_cap_and_chosen_noise_stands(build):
    few = build("p=probabilities:2", **SHARDS)
    assert (few.adjust(Policy()).min_noise, few.adjust(Policy()).max_noise) == (0.12, 0.24)
    assert few.adjust(Policy(min_noise=0.02)) == Policy(min_noise=0.02)
    many = build("p=probabilities:2", shards=1_000_000, epsilon=8, dataset="d")
    assert many.adjust(Policy()) == Policy()


@pytest.mark.parametrize(
    ("outputs", "chosen", "cause"),
    [
        ([], SHARDS, "classes declared"),
        (["p=probabilities"], SHARDS, "classes declared"),
        (["p=probabilities:2", "id=passthrough"], SHARDS, "no passthrough"),
        (["p=probabilities:2"], SHARDS | {"dataset": ""}, "--dataset"),
        (["p=probabilities:2"], SHARDS | {"protection": "black-box"}, "choose one"),
        ([], {"epsilon": 1}, "black-box has no ε"),
        ([], {"protection": "head"}, "needs --head"),
    ],
)
def test_a_missing_condition_stops_the_start(build, outputs, chosen, cause):
    with pytest.raises(InputError, match=cause):
        build(*outputs, **chosen)
