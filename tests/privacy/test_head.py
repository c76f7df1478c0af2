import math

import msgspec
import numpy as np
import pytest
from sklearn.linear_model import LogisticRegression

from ringfence.privacy.certificate import Certificate
from ringfence.privacy.head import Head
from ringfence.privacy.regression import minimise, private_weights
from ringfence_schemas.errors import InputError
from tests.support.digits import digits

ROWS, LABELS = digits().rows, digits().labels


@pytest.fixture(scope="module")
def head():
    certificate = Certificate.plan("digits", 8, 1e-5, 600)
    return Head.fit((ROWS[:600], LABELS[:600]), (digits().reference, None), range(10), certificate)


@pytest.fixture(scope="module")
def features(head):
    return head.features.apply(head.features.layout.prepare(ROWS)).astype(float)


def test_the_minimum_is_scikit_learns(head, features):
    certificate = head.certificate
    strength = certificate.rows * certificate.regularisation
    theirs = LogisticRegression(alpha=strength, fit_intercept=False, tol=1e-10)
    gap = minimise(features, LABELS, 10, certificate) - theirs.fit(features, LABELS).coef_.T
    assert np.linalg.norm(gap) < 1.1 * certificate.tolerance / certificate.regularisation


@pytest.mark.parametrize("epsilon", [0.1, 8])
@pytest.mark.parametrize("rows", [0, 1, 300])
def test_no_record_moves_the_weights_past_the_sensitivity(features, epsilon, rows):
    certificate = Certificate.plan("d", epsilon, 1e-5, 100)
    known, labels = features[:rows], LABELS[:rows]
    weights = minimise(known, labels, 10, certificate)
    unseen = np.linalg.svd(features[: rows + 1])[2][-1]
    hostile = [features[0], -features[0], unseen, 1e9 * unseen, 1e200 * unseen, unseen * np.nan]
    for record in [*hostile, *weights.T[:2] * 1e6]:
        for label in (-1, 0, 1, 10):
            moved = minimise(np.r_[known, [record]], np.r_[labels, label], 10, certificate)
            assert np.linalg.norm(moved - weights) <= certificate.sensitivity


def test_the_sensitivity_is_nearly_reached():
    """The other records make the model sure of a class, from a direction of their own."""
    certificate = Certificate.plan("d", 0.1, 1e-5, 100)
    known, labels = np.tile([1.0, 0], (100_000, 1)), np.zeros(100_000, int)
    before = minimise(known, labels, 2, certificate)
    after = minimise(np.r_[known, [[0.5, 0.75**0.5]]], np.r_[labels, 1], 2, certificate)
    assert 0.75 < np.linalg.norm(after - before) / certificate.sensitivity <= 1


def test_the_weights_get_the_certified_noise():
    certificate = Certificate.plan("d", 1, 1e-5, 100)
    noise = private_weights(np.empty((0, 200)), np.empty(0, int), 100, certificate)
    assert noise.std() == pytest.approx(certificate.noise, rel=0.03)
    assert certificate.sensitivity / certificate.noise == pytest.approx(0.26805, rel=1e-4)


def test_private_rows_change_nothing_but_the_weights(head):
    odd = np.r_[ROWS[:5] * 1e15, np.full((1, 64), np.nan)], np.array([0, 1, 2, 3, 77, 4])
    other = Head.fit(odd, (digits().reference, None), range(10), head.certificate)
    same = msgspec.structs.replace(other, weights=head.weights, sharpness=head.sharpness)
    assert same.to_bytes() == head.to_bytes()
    assert np.isfinite(other.weights).all()


def test_a_served_head_is_accurate_and_calibrated(build, answer, head):
    mechanism = build("p=probabilities", "l=label", head=head.to_bytes())
    released = answer(mechanism, {"features": ROWS[600:]}, ROWS[600:])
    assert np.mean(released["l"] == LABELS[600:]) > 0.85
    assert np.array_equal(released["l"], released["p"].argmax(axis=1))
    assert 0.75 < released["p"].max(axis=1).mean() < 0.95
    assert mechanism.certified.lifetime_precision is None


@pytest.mark.parametrize("raw", [None, {"f": ROWS[:2, :9]}, {"f": ROWS[:2] + math.inf}])
def test_bad_features_give_the_fixed_vector(build, answer, head, raw):
    mechanism = build(head=head.to_bytes(), field=0)
    assert np.allclose(answer(mechanism, raw, ROWS[:2], noise=0)["probabilities"], 0.1)
    assert mechanism.failures == 2


def test_the_sidecar_checks_the_certificate(build, head):
    def claiming(**claims):
        certificate = msgspec.structs.replace(head.certificate, **claims)
        return msgspec.structs.replace(head, certificate=certificate).to_bytes()

    file = head.to_bytes()
    for broken, options, cause in [
        (claiming(epsilon=7.9), {}, "too small"),
        (claiming(noise=0.05), {}, "too small"),
        (claiming(tolerance=-1), {}, "too small"),
        (claiming(earlier=(1.0,)), {"epsilon": 8}, "has spent"),
        (file[:-99] + bytes([file[-99] ^ 1]) + file[-98:], {}, "has changed"),
        (file[:-1], {}, "not a readable"),
    ]:
        with pytest.raises(InputError, match=cause):
            build(head=broken, **options)
    with pytest.raises(InputError, match="not the head's"):
        build("p=probabilities:3", head=file)
