"""A certified protection's lifetime cap holds for all replicas together, and fails closed."""

import itertools

import numpy as np
import pytest

from ringfence_services.demo.model_server import model_server
from tests.support.cluster import Clients, ordinary

pytestmark = pytest.mark.cluster

FLAGS = [
    *("--shards", 40, "--epsilon", 8, "--dataset", "d", "--service-reserve", 0),
    *("--min-noise", 0.15, "--output", "probabilities=probabilities:10"),
]


def test_the_lifetime_cap_holds_across_replicas_kills_and_an_outage(cluster):
    worker, clients, numbers = cluster.add_worker(), Clients(cluster), itertools.count()
    cluster.wait_for_agents()

    def ask(times):
        turns = itertools.islice(numbers, times)
        return [clients.ask("ab"[n % 2], f"fresh-{n}", ordinary(clients.rng, 1)) for n in turns]

    with model_server(lambda rows: np.ones((len(rows), 40, 10))) as shards:
        for name in "ab":
            cluster.start_sidecar(name, *FLAGS, "--upstream", shards, "--period-days", 36_500)
        cluster.wait_for_ledger()
        assert 200 in ask(6)
        cluster.kill_sidecar("a")
        cluster.start_sidecar("a")
        cluster.wait_for_ledger()

        cluster.broker.kill()
        worker.kill()
        try:
            assert set(ask(60)[-10:]) == {503}
        finally:
            cluster.broker.start()
        worker.start()
        cluster.wait_for_ledger()
        statuses = ask(120)
        assert 200 in statuses
        assert set(statuses[-10:]) == {429}

    cluster.wait_for_ledger()
    (lifetime,) = cluster.ledger().ledger.state.pools.lifetimes.values()
    assert clients.answered.total() / 0.15**2 <= lifetime.debited + 1e-6
    assert lifetime.debited <= lifetime.certified.lifetime_precision + 1e-6
    assert clients.answered.total() <= 49
