import numpy as np
import pytest
from sklearn.ensemble import HistGradientBoostingClassifier

from benchmarks.datasets import spambase
from ringfence.guard import Guard
from ringfence.privacy.domains import softmax
from ringfence.privacy.mechanism import UpstreamFault
from ringfence.profile import Profile
from tests.support.digits import digits

ROWS = digits().rows
NAMES = np.array(["ant", "bee", "cat", "dog"], dtype=object)


def scores(rows, classes, sharpness=2):
    return softmax(sharpness * np.random.default_rng(classes).normal(size=(rows, classes)))


@pytest.mark.parametrize("classes", [2, 10, 1000])
@pytest.mark.parametrize(("noise", "strangeness"), [(0.01, 0.5), (0.15, 1.1), (100, 1e6)])
def test_probabilities_are_valid_and_on_the_grid(build, answer, classes, noise, strangeness):
    noisy = answer(build(), {"p": scores(50, classes)}, noise=noise, strangeness=strangeness)["p"]
    assert noisy.shape == (50, classes)
    assert noisy.min() >= 0
    assert np.allclose(noisy.sum(axis=1), 1, atol=1e-9)
    assert np.array_equal(noisy, noisy.round(3))


def test_a_thousand_classes_keep_their_leaders(build, answer):
    clean = np.full((300, 1000), 0.1 / 997)
    clean[:, [7, 500, 999]] = 0.5, 0.28, 0.12
    noisy = answer(build(), {"p": clean})["p"]
    assert (np.argsort(-noisy)[:, :3] == [7, 500, 999]).all(axis=1).mean() > 0.97
    assert noisy[:, 7].mean() > 0.45


@pytest.mark.parametrize("shape", [(400,), (400, 1)])
def test_a_positive_class_probability_keeps_its_shape(build, answer, shape):
    clean = np.linspace(0, 1, 400, dtype=np.float32).reshape(shape)
    noisy = answer(build(), {"p": clean})["p"]
    assert noisy.shape == shape
    assert 0 <= noisy.min() <= noisy.max() <= 1
    assert 0.01 < np.std(noisy - clean) < 0.03


def table():
    rows, labels = spambase()
    train, reference, test = np.split(np.random.default_rng(0).permutation(len(rows)), [1500, 2100])
    model = HistGradientBoostingClassifier(max_iter=30).fit(rows[train], labels[train])
    return model, rows[reference], rows[test], labels[test]


@pytest.mark.parametrize("task", [digits, table])
def test_honest_accuracy_is_within_half_a_point(task):
    model, reference, rows, labels = task()
    profile = Profile.fit(reference)
    guards = [Guard(model.predict_proba, profile, secret=bytes([at]) * 16) for at in range(8)]
    accuracy = np.mean([guard.predict("ann", rows).argmax(axis=1) == labels for guard in guards])
    assert accuracy > model.score(rows, labels) - 0.005


@pytest.mark.parametrize("clean", [[0.3, 0.7], [0, 1], [0.4], [1], [0.1] * 10, [1] + [0] * 9])
def test_jittered_copies_do_not_average_to_the_models_answer(build, answer, clean):
    rng, mechanism = np.random.default_rng(0), build()
    raw = {"p": np.tile(np.array(clean, dtype=float), (3000, 1))}
    gaps = []
    for row in ROWS[:20]:
        copies = row + rng.normal(scale=0.01, size=(3000, 64))
        gaps.append(np.linalg.norm(answer(mechanism, raw, copies)["p"].mean(axis=0) - clean))
    assert np.sort(gaps)[1] > 0.007  # fresh noise alone would leave 0.0002


def test_the_field_depends_on_the_key_and_the_input_alone(build, answer):
    def shift(clean, name="p", **options):
        raw = {name: np.tile(clean, (200, 1))}
        return answer(build(**options), raw, noise=0)[name] - clean

    first = shift([0.3, 0.3, 0.4])
    assert np.allclose(first, shift([0.5, 0.3, 0.2], "renamed"), atol=0.0021)
    assert np.abs(first - shift([0.3, 0.3, 0.4], secret=b"another deployment's")).mean() > 0.005
    assert np.abs(first.mean(axis=0)).max() < 0.01


@pytest.mark.parametrize("classes", [1, 2, 10])
def test_remote_inputs_keep_their_class_and_lose_its_confidence(build, answer, classes):
    def released(confidence, strangeness, noise=0, **settings):
        clean = np.tile(
            [confidence] + [(1 - confidence) / max(classes - 1, 1)] * (classes - 1), (200, 1)
        )
        return answer(build(**settings), {"p": clean}, noise=noise, strangeness=strangeness)["p"]

    told = [np.mean(released(1.0, at) - released(0.7, at), axis=0)[0] for at in (1, 1.1, 1.2, 1.25)]
    assert told[0] > 0.25 > told[1] > told[2] > told[3] == 0
    assert np.mean(released(0.7, 2, noise=0.15)[:, 0] > 0.5) > 0.93
    assert released(1.0, 2, off_support_fade=0)[:, 0].mean() > 0.87


@pytest.mark.parametrize("label", ["l=label", "l=label:ant|bee|cat|dog"])
def test_labels_and_logits_come_from_the_noisy_scores(build, answer, label):
    clean = scores(500, 4)
    raw = {"l": NAMES[clean.argmax(axis=1)], "g": np.log(clean) + 3, "p": clean, "extra": clean}
    mechanism = build(label, "g=logits", "p=probabilities")
    noisy = answer(mechanism, raw, noise=0.15)
    assert set(noisy) == {"l", "g", "p"}
    assert np.array_equal(noisy["l"], NAMES[noisy["p"].argmax(axis=1)])
    assert np.allclose(softmax(noisy["g"]), noisy["p"], atol=0.001)
    assert np.array_equal(mechanism.flips(raw, noisy), noisy["l"] != raw["l"])
    assert 20 < mechanism.flips(raw, noisy).sum() < 200


@pytest.mark.parametrize("clean", [[0.51, 0.49], [0.49]])
def test_a_class_cannot_win_before_its_label_is_known(build, answer, clean):
    raw = {"p": np.tile(clean, (200, 1)), "l": np.full((200, 1), 7, dtype=np.int32)}
    noisy = answer(build("p=probabilities", "l=label"), raw, noise=0.1)
    assert (noisy["l"] == 7).all()
    assert noisy["l"].dtype == np.int32
    assert (noisy["p"][:, -1] < 0.5).all()


def test_rows_whose_label_contradicts_their_scores_rename_no_class(build, answer):
    mechanism = build("p=probabilities", "l=label")
    odd = {"p": np.tile([0.53, 0.47], (1000, 1)), "l": np.repeat(NAMES[1], 1000).astype(object)}
    usual = {"p": np.array([[0.9, 0.1], [0.2, 0.8]]), "l": NAMES[:2]}
    for _ in range(2):
        answer(mechanism, odd)
        assert answer(mechanism, usual)["l"].tolist() == ["ant", "bee"]


def test_labels_of_another_head_are_refused(build, answer):
    raw = {"p": scores(500, 4), "l": np.resize(NAMES, 500)}
    with pytest.raises(UpstreamFault, match="of=l"):
        answer(build("p=probabilities", "l=label"), raw)


def test_top_labels_follow_the_noisy_ranks(build, answer):
    clean = scores(300, 4, 0.5)
    raw = {"p": clean, "l": NAMES[np.argsort(-clean)[:, :2]]}
    noisy = answer(build("p=probabilities", "l=label"), raw, noise=0.05)
    named = np.take_along_axis(noisy["p"], np.searchsorted(NAMES, noisy["l"]), axis=1)
    assert np.array_equal(named, -np.sort(-noisy["p"])[:, :2])


def test_a_label_keeps_its_threshold(build, answer):
    clean = np.linspace(0, 1, 500)
    raw = {"p": clean, "l": (clean > 0.1).astype(int)}
    noisy = answer(build("p=probabilities", "l=label:2:threshold=0.1005"), raw)
    assert np.array_equal(noisy["l"], noisy["p"] > 0.1005)
    with pytest.raises(UpstreamFault, match="threshold="):
        answer(build("p=probabilities", "l=label:2"), raw)


@pytest.mark.parametrize(
    "labels", [NAMES, np.array([-1, 1]), np.arange(3.0), np.array([False, True])]
)
def test_bare_labels_are_one_hot_vectors(build, answer, labels):
    raw, mechanism = {"l": np.resize(labels, (400, 1))}, build("l=label")
    assert np.array_equal(answer(mechanism, raw)["l"], raw["l"])
    noisy = answer(mechanism, raw, noise=1)["l"]
    assert noisy.dtype == labels.dtype
    assert set(noisy.ravel()) == set(labels)
    assert 0.1 < np.mean(noisy != raw["l"]) < 0.6


def test_logits_survive_masks_and_large_values(build, answer):
    noisy = answer(build("g=logits"), {"g": np.tile([1e30, -np.inf, 0], (50, 1))})["g"]
    assert np.isfinite(noisy).all()
    assert (noisy.argmax(axis=1) == 0).all()
    lone = answer(build("g=logits"), {"g": np.repeat([-1.0, 1.0], 200)})["g"]
    assert np.allclose([lone[:200].mean(), lone[200:].mean()], [-1, 1], atol=0.1)


def test_values_stay_in_their_range_and_type(build, answer):
    clean = np.linspace(-100, 600, 701)
    for raw in (clean, clean.astype(np.int16)):
        noisy = answer(build("v=value:0..500"), {"v": raw})["v"]
        assert noisy.dtype == raw.dtype
        assert 0 <= noisy.min() <= noisy.max() <= 500
        assert 5 < np.std(noisy - clean.clip(0, 500)) < 15


@pytest.mark.parametrize("width", [4, 768])
def test_embeddings_keep_their_direction_at_any_width(build, answer, width):
    clean = np.sqrt(scores(100, width))
    noisy = answer(build("e=embedding"), {"e": clean})["e"]
    assert np.allclose(np.linalg.norm(noisy, axis=1), 1, atol=0.005)
    assert 0.02 < np.linalg.norm(noisy - clean, axis=1).mean() < 0.05
    long = answer(build("e=embedding:norm=3"), {"e": 5 * clean})["e"]
    assert np.allclose(np.linalg.norm(long, axis=1), 3, atol=0.25)


def test_independent_outputs_share_the_precision_that_was_charged(build, answer):
    raw = dict.fromkeys("ab", np.full(5000, 0.5))
    noisy = answer(build("a=value:0..1", "b=probabilities", field=0), raw, noise=0.05)
    assert np.std((noisy["a"] + noisy["b"]) / 2) == pytest.approx(0.05, rel=0.06)


def test_passthrough_is_relayed_untouched(build, answer):
    raw = {"id": NAMES, "p": scores(4, 3)}
    assert answer(build("id=passthrough", "p=probabilities"), raw)["id"] is NAMES


@pytest.mark.parametrize(
    ("outputs", "raw", "cause"),
    [
        ([], {"y": [314, 2]}, "--output y=KIND"),
        ([], {"y": [[3.14, 2], [0, 1]]}, "--output y=KIND"),
        ([], {"y": [0.314, 0.5], "z": [0.5, 0.5]}, "--output y=KIND"),
        ([], {"y": [0.314, np.nan]}, "NaN"),
        (["y=probabilities"], {"y": [[0.314, 0.9], [0, 1]]}, "value:0..1"),
        (["y=probabilities"], {"y": [0.314]}, "one row for each"),
        (["y=probabilities"], {"z": [0.314, 0.5]}, "none of the declared"),
        (["y=probabilities", "l=label"], {"l": [314, 2]}, "did not return output y"),
        (["y=probabilities", "g=logits"], {"y": np.eye(2), "g": 3.14 - np.eye(2)}, "of=g"),
        (["y=probabilities", "l=label:a|b"], {"y": np.eye(2), "l": [314, 1]}, "its classes"),
        (["y=value:0..1"], {"y": ["314", "2"]}, "not numeric"),
        (["y=embedding"], {"y": [[3.14, 0], [0, 1]]}, "norm="),
        (["y=label:2"], {"y": [314, 1]}, "not declared"),
        (["y=label"], {"y": [3.14, 1]}, "does not look like a label"),
    ],
)
def test_a_fault_says_what_to_declare_and_shows_no_value(build, outputs, raw, cause):
    with pytest.raises(UpstreamFault, match=cause) as fault:
        build(*outputs).accept({name: np.array(values) for name, values in raw.items()}, 2)
    assert "14" not in str(fault.value)
