import numpy as np
import pytest

from benchmarks.traffic import RINGS, Log, simulate
from benchmarks.traffic.scoring import link, queries_of, score_linker
from ringfence.collusion.derived import DerivedIndex
from ringfence.profile import Profile
from ringfence_services.scan.warmup import fair_sample

ODD_DATA = {
    "one column": lambda rng, n: rng.standard_normal((n, 1)),
    "constant": lambda rng, n: np.ones((n, 6)),
    "flags": lambda rng, n: rng.integers(2, size=(n, 3)),
    "gaps": lambda rng, n: np.where(rng.random((n, 9)) < 0.3, np.nan, rng.random((n, 9))),
    "heavy tails": lambda rng, n: rng.standard_cauchy((n, 8)).clip(-1e4, 1e4) ** 3,
    "wide": lambda rng, n: rng.integers(256, size=(n, 5_000)),
    "categories": lambda rng, n: rng.choice(list("abcd"), (n, 5)).astype(object),
    "few words": lambda rng, n: rng.choice(["", "yes", "no", "no way"], n).astype(object),
}


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("rows", [20, 400])
@pytest.mark.parametrize("kind", ODD_DATA)
def test_odd_data_out_of_order_links_no_honest_account(kind, rows):
    rng, count = np.random.default_rng(0), 1_200
    reference, inputs = ODD_DATA[kind](rng, rows), ODD_DATA[kind](rng, count)
    ts, accounts = rng.integers(500, size=count) * 977.0, rng.integers(40, size=count).astype(str)
    signals = np.full(count, "", object)
    log = Log(ts, accounts.astype(object), inputs, signals, signals, reference, None, {})
    profile = Profile.from_bytes(Profile.fit(reference, robust=rows > 20).to_bytes())
    assert not link(log, profile, batch=100)[0].coalitions()
    derived = DerivedIndex(profile.baseline).check(queries_of(log, profile).traits, accounts)
    assert derived.mean() <= 0.01


def test_a_robust_fit_on_the_log_does_not_take_its_rings_for_normal():
    log = simulate("fashion", 200, {name: RINGS[name] for name in ("flood", "uniform")})
    for accounts in (None, log.account[::2]):
        profile = Profile.fit(log.inputs[::2], robust=True, accounts=accounts)
        score = score_linker(log, link(log, profile)[0])
        assert score.wronged == 0
        assert min(catch.recall for catch in score.rings.values()) >= 0.9


@pytest.mark.parametrize("source", ["letter", "customers"])
def test_an_honest_log_as_its_own_reference_links_nobody(source):
    log = simulate(source, 600, {}, seed=1)
    sample = fair_sample(log.account)
    profile = Profile.fit(log.inputs[sample], robust=True, accounts=log.account[sample])
    assert not link(log, profile)[0].coalitions()


@pytest.mark.parametrize("reference", [100, 300])
def test_a_small_reference_does_not_make_neighbours_look_like_copies(reference):
    log = simulate("customers", 600, {"flood": RINGS["flood"]}, 3, reference)
    score = score_linker(log, link(log)[0])
    assert score.wronged <= 1
    assert score.rings["flood"].recall >= 0.9


def test_a_baseline_is_small(images):
    assert len(images.to_bytes()) < 1_000_000
    assert images.baseline.trait_dtype.itemsize <= 160
