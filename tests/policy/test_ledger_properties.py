"""Any interleaving of charges, merges, splits, duplicate deliveries and crashes."""

import math
import random
from collections import Counter

import pytest

from ringfence.coordinator import Coordinator
from ringfence.policy.allocation import Terms
from ringfence.policy.gate import ALLOWANCE_SHARE, LEAST_ALLOWANCE, Refusal
from ringfence.policy.ledger import BOOKS_KEPT
from ringfence.policy.pools import POOLS, SERVICE_POOLS
from ringfence_schemas.policy import Certified, Policy
from tests.policy.deployment import Deployment

ACCOUNTS = [f"a{n}" for n in range(10)] + ["org:a0", "coalition:c-1"]
POLICY = Policy(plan=60, service_pool=4, off_support_pool=0.5, established_days=0, depth=2)
SLACK = 1 + 1e-6


def shake(deployment, rng, regroup=True, steps=500, periods=BOOKS_KEPT):
    """Returns the precision that clients really received from each period's pools."""
    paid, in_flight, waiting = Counter(), [], []

    def admit(replica, request):
        try:
            ticket = replica.admit(request)
        except Refusal:
            return
        (in_flight if ticket else waiting).append((replica, replica.boot, ticket or request))

    for _ in range(steps):
        replica, roll = rng.choice(deployment.replicas), rng.random()
        if roll < 0.3:
            rows = rng.choice([1, 1, 2, 5, 25])
            org = rng.choice(["", "", "", "", "x"]) if regroup else ""
            off = rng.choice([0, 0, 1, rows])
            admit(replica, replica.request(rng.choice(ACCOUNTS), rows, off, org=org))
        elif roll < 0.4 and waiting:
            replica, boot, request = waiting.pop(rng.randrange(len(waiting)))
            if boot == replica.boot:
                admit(replica, request)
        elif roll < 0.65 and in_flight:
            replica, boot, ticket = in_flight.pop(rng.randrange(len(in_flight)))
            if boot != replica.boot:
                continue
            if deployment.certified or rng.random() < 0.9:
                replica.commit(ticket)
                period = deployment.policy.period_of(ticket.request.ts)
                paid.update({(period, pool): amount for pool, amount in ticket.paid.items()})
            else:
                replica.gate.abandon(ticket)
                replica.flush()
        elif roll < 0.79:
            replica.send(rng.choice([None, None, None, 0, 20]), rng.choice([None, None, 3]))
        elif roll < 0.93:
            replica.hear(again=rng.choice([0, 0, 5]))
        elif roll < 0.97 and regroup:
            replica.command(rng.choice(["link", "link", "unlink"]), *rng.sample(ACCOUNTS, 2))
        elif roll < 0.98:
            deployment.coordinator = Coordinator.restore(deployment.coordinator.snapshot())
        elif roll < 0.99:
            if rng.random() < 0.5:
                replica.mirror.close(deployment.ts)
                replica.flush()
            replica.start()
        elif deployment.certified:
            deployment.ts = 1_000 + rng.randrange(periods) * deployment.policy.period_end(0)
        for book in deployment.coordinator.ledger.books() if periods <= BOOKS_KEPT else ():
            for pool in POOLS:
                size = Terms(deployment.policy, deployment.certified).pool_size(pool)
                assert book.debited.get(pool, 0) <= size * SLACK
                assert paid[book.period, pool] <= book.debited.get(pool, 0) * SLACK + 1e-6
    deployment.sync()
    return paid


@pytest.mark.parametrize("seed", range(24))
def test_no_pool_overshoots_and_no_spending_is_lost(profile, seed):
    deployment = Deployment(profile, POLICY, replicas=1 + seed % 3)
    assert shake(deployment, random.Random(seed))

    book, roster = deployment.book, deployment.coordinator.ledger.roster
    answered, cost = Counter(), Counter()
    for request in deployment.answers:
        answered[request.account] += request.rows
        cost[request.account] += request.precision
    assert {a: s.rows for a, s in book.accounts.items() if s.rows} == answered
    assert all(math.isclose(book.accounts[a].precision, cost[a]) for a in cost)

    by_group = Counter()
    for account, rows in answered.items():
        by_group[roster.group_of(account)] += rows
    assert {group: total.rows for group, total in book.totals.items() if total.rows} == by_group
    for replica in deployment.replicas:
        standings = replica.gate.open("m", deployment.ts).standings
        assert {group: s.rows for group, s in standings.items() if s.rows} == by_group
        assert replica.mirror.groups == roster.groups


@pytest.mark.parametrize("seed", range(12))
def test_an_account_passes_its_plan_by_at_most_the_replicas_allowances(profile, seed):
    replicas = 1 + seed % 3
    deployment = Deployment(profile, Policy(plan=30), replicas)
    shake(deployment, random.Random(seed), regroup=False, steps=2_000)
    allowances = (replicas > 1) * replicas * max(LEAST_ALLOWANCE, ALLOWANCE_SHARE * 30)
    assert 20 <= max(s.rows for s in deployment.book.accounts.values()) <= 30 + allowances


@pytest.mark.parametrize("seed", range(12))
def test_a_lifetime_cap_holds_across_replicas_crashes_and_periods(profile, seed):
    cap = 100 / POLICY.min_noise**2
    deployment = Deployment(profile, POLICY, 1 + seed % 3, Certified("shards", "set", cap))
    paid = shake(deployment, random.Random(seed), steps=900, periods=[BOOKS_KEPT, 12][seed % 2])
    received = sum(request.precision for request in deployment.answers)
    assert math.isclose(received, sum(v for (_, pool), v in paid.items() if pool in SERVICE_POOLS))
    debited = deployment.coordinator.ledger.state.pools.lifetimes["set"].debited
    assert 0 < received <= debited * SLACK
    assert debited <= cap * SLACK
