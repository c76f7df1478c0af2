"""Attacks through the real sidecar, with small versions of the collusion benchmark."""

import json

import numpy as np
import pytest

from benchmarks.collusion_gain import Bench, ghost_ring
from benchmarks.experiments.art_attacks import ATTACKS, steal
from benchmarks.experiments.victims import fashion
from ringfence_services.audit.honest import HonestCost
from ringfence_services.cli.main import main
from ringfence_services.demo.deployment import ROUTE, deploy
from ringfence_services.demo.model_server import model_server

PLAN = 200


@pytest.fixture(scope="module")
def bench():
    victim = fashion(training_rows=3_000)
    with model_server(victim.predict) as upstream:
        yield Bench(victim, upstream, PLAN, queries=1_200)


def test_a_ring_of_100_gets_few_of_10000_derived_answers(bench, tmp_path, capsys):
    victim = bench.victim
    np.save(tmp_path / "rows.npy", victim.stolen[:1_500])
    with deploy(bench.upstream, victim.profile, "--plan", PLAN) as sidecar:
        flags = ["--url", sidecar.url, "--truth-url", bench.upstream + ROUTE, "--repeats", "1"]
        flags += ["--data", str(tmp_path / "rows.npy"), "--attack", "jacobian", "--json"]
        assert main(["audit", "extraction", *flags, "--accounts", "100"]) == 0
        newcomer, rows = HonestCost(), victim.test[:100]
        newcomer.call(sidecar.ask, "newcomer", rows, victim.predict(rows).argmax(axis=1))
    found = json.loads(capsys.readouterr().out)
    assert found["queries"] == 10_000
    assert 100 <= found["answered"] <= 1_500
    assert found["honest_refused"] == 0
    assert newcomer.answered == 100
    assert newcomer.agreement >= 0.9


def test_swapped_urls_are_refused(bench, tmp_path, capsys):
    np.save(tmp_path / "rows.npy", bench.victim.stolen[:50])
    with deploy(bench.upstream, bench.victim.profile) as sidecar:
        flags = ["--truth-url", sidecar.url, "--url", bench.upstream + ROUTE, "--attack", "random"]
        assert main(["audit", "extraction", *flags, "--data", str(tmp_path / "rows.npy")]) == 2
    assert "must be undefended" in capsys.readouterr().err


def test_the_service_pool_stops_a_ring_that_leaves_no_evidence(bench):
    ghost = ghost_ring(bench, pool=4)
    assert ghost.theft.answered <= 2 * PLAN
    assert ghost.refusals["service"] > 0.9 * sum(ghost.refusals.values())
    assert ghost.established.refused == 0
    assert ghost.established.agreement >= 0.9


def test_art_attacks_run_against_the_sidecar(bench):
    victim = bench.victim
    with deploy(bench.upstream, victim.profile, "--plan", PLAN) as sidecar:
        for at, name in enumerate(ATTACKS):

            def oracle(account, rows, name=name):
                return sidecar.ask(f"{name}-{account}", rows)

            rows = victim.stolen[1_000 * at :][:1_000]
            fidelity, answered = steal(name, victim, rows, oracle, 1, 1_000, steps=100)
            assert PLAN / 2 < answered < 2 * PLAN
            assert fidelity > 0.5
