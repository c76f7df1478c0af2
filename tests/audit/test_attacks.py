import numpy as np
import pytest
from sklearn.datasets import load_breast_cancer, load_digits
from sklearn.feature_extraction.text import CountVectorizer
from sklearn.linear_model import LogisticRegression
from sklearn.neural_network import MLPClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from ringfence_services.audit.extraction.attacks import ATTACKS
from ringfence_services.audit.extraction.copies import train_network
from ringfence_services.audit.extraction.domain import learn_domain
from ringfence_services.audit.extraction.scoring import score
from ringfence_services.audit.extraction.settings import ATTACK_NAMES
from ringfence_services.audit.extraction.thief import Thief
from ringfence_services.audit.ring import Ring


def split(model, rows, labels):
    train, stolen, test = np.array_split(np.random.default_rng(0).permutation(len(rows)), 3)
    return model.fit(rows[train], labels[train]).predict_proba, rows[stolen], rows[test]


def steal(name, predict, stolen, test, oracle=None, budget=1_500):
    ring = Ring(oracle or (lambda _, rows: predict(rows)), ["a", "b"], budget)
    thief = Thief(ring, stolen, np.random.default_rng(0))
    ATTACKS[name](thief)
    return score(thief, test, predict(test).argmax(axis=1))


@pytest.fixture(scope="module")
def linear():
    model = make_pipeline(StandardScaler(), LogisticRegression())
    return split(model, *load_breast_cancer(return_X_y=True))


@pytest.fixture(scope="module")
def network():
    model = MLPClassifier(32, learning_rate_init=0.01, random_state=0)
    return split(model, *load_digits(return_X_y=True))


def test_the_command_offers_every_attack():
    assert tuple(ATTACKS) == ATTACK_NAMES


@pytest.mark.parametrize("name", ATTACKS)
def test_each_attack_copies_undefended_models(name, linear, network):
    assert steal(name, *linear).fidelity >= 0.98
    assert steal(name, *network).fidelity >= 0.7


@pytest.mark.parametrize("answers", [0, 1, 3])
@pytest.mark.parametrize("name", ["qpd", "jacobian", "boundary", "adaptive"])
def test_attacks_end_when_nearly_everything_is_refused(name, answers, linear):
    left = iter(range(answers))

    def oracle(_, rows):
        return linear[0](rows) if len(rows) == 1 and next(left, None) is not None else None

    assert steal(name, *linear, oracle).answered == answers


def test_flooding_averages_fresh_noise_away(linear):
    rng = np.random.default_rng(0)

    def noisy(_, rows):
        return linear[0](rows) + rng.normal(0, 3, (len(rows), 1)) * [1, -1]

    once, flooded = (steal("qpd-real", *linear, noisy, budget) for budget in (100, 40_000))
    assert flooded.fidelity > max(0.9, once.fidelity + 0.1)


def test_a_copy_learns_only_from_answers(linear):
    assert steal("natural", *linear, lambda _, rows: linear[0](rows)[:, ::-1]).fidelity < 0.1


def test_qpd_copies_a_text_model():
    rng = np.random.default_rng(0)
    words, weights = np.array([f"w{n}" for n in range(60)]), rng.normal(size=60)
    picks = [rng.permutation(60)[:6] for _ in range(900)]
    texts = np.array([" ".join(words[pick]) for pick in picks], object)
    labels = np.array([weights[pick].sum() > 0 for pick in picks])
    model = make_pipeline(CountVectorizer(), LogisticRegression())
    assert steal("qpd", *split(model, texts, labels)).fidelity >= 0.98


def test_any_point_decodes_to_a_valid_mixed_row():
    rows = np.array([[1.5, "red", 7.0], [np.nan, "blue", 9.0], [3.0, None, 8.0]], object)
    domain = learn_domain(rows)
    assert domain.decode(domain.encode(rows))[:, 1].tolist() == ["red", "blue", None]
    wild = domain.decode(np.random.default_rng(0).normal(0, 9, (50, len(domain.low))))
    assert all(1.5 <= a <= 3 and b in ("red", "blue", None) and 7 <= c <= 9 for a, b, c in wild)


def test_the_slope_is_the_gradient_of_the_log_score():
    rng = np.random.default_rng(0)
    copy = train_network(rng.normal(size=(40, 5)), rng.dirichlet(np.ones(3), 40), steps=30)
    point, nudges = rng.normal(size=(1, 5)), 1e-6 * np.eye(5)
    rise = np.log(copy.scores(point + nudges)[:, 2] / copy.scores(point)[0, 2]) / 1e-6
    assert copy.slope(point, np.array([2]))[0] == pytest.approx(rise, abs=1e-4)
