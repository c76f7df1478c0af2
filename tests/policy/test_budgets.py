import pytest

from ringfence.collusion.changes import Change
from ringfence.policy.pools import POOLS
from ringfence_schemas.policy import DAY, Certified, Policy
from tests.policy.deployment import Deployment


def answered(replica, accounts, each, **fields):
    results = [replica.ask(a, **fields) for _ in range(each) for a in accounts]
    return sum(result.rows for result in results if not isinstance(result, int))


def names(prefix, count):
    return [f"{prefix}{n}" for n in range(count)]


@pytest.fixture
def deploy(profile):
    def deploy(replicas=1, certified=None, **policy):
        deployment = Deployment(profile, Policy(**{"plan": 100, **policy}), replicas, certified)
        return deployment, deployment.replicas[0]

    return deploy


@pytest.mark.parametrize("replicas", [1, 2])
def test_a_plan_is_served_to_its_last_query_with_rising_noise(deploy, replicas):
    deployment, replica = deploy(replicas)
    noise = [replica.ask("a").noise for _ in range(100)]
    assert noise == sorted(noise)
    assert noise[0] == pytest.approx(0.01, rel=0.01)
    assert noise[-1] <= 0.15
    assert replica.ask("a") == 429
    assert replica.ask("b").outcome == "answered"
    deployment.ts += 30 * DAY
    assert replica.ask("a").noise == pytest.approx(0.01, rel=0.01)


def test_a_batch_is_admitted_whole_or_not_at_all(deploy):
    _, replica = deploy()
    assert replica.ask("a", rows=101) == 413
    assert replica.ask("a", rows=60).outcome == "answered"
    assert replica.ask("a", rows=41) == 429
    assert replica.ask("a", rows=40).outcome == "answered"


def test_two_replicas_cannot_both_serve_a_whole_plan(deploy):
    deployment, _ = deploy(2)
    one, other = deployment.replicas
    requests = one.request("a", 100), other.request("a", 100)
    assert one.admit(requests[0]) is other.admit(requests[1]) is None
    deployment.sync()
    one.commit(one.admit(requests[0]))
    assert other.ask("a", rows=100) == 429


def test_linked_accounts_share_the_largest_plan_and_a_split_refunds_nothing(deploy):
    deployment, replica = deploy()
    replica.ask("a", rows=90)
    replica.ask("b", rows=50, plan=200)
    replica.command("link", "a", "b")
    deployment.sync()
    assert answered(replica, ["a", "b"], 50, plan=0) <= 60
    replica.command("unlink", "a")
    deployment.sync()
    assert deployment.decisions["a"].status == "clear"
    assert replica.ask("a") == 429


def test_an_organisation_shares_one_plan_without_a_link(deploy):
    deployment, replica = deploy()
    assert answered(replica, names("staff", 5), 30, org="acme") == 100
    assert replica.ask("org:acme").outcome == "answered"
    deployment.sync()
    assert {alert.kind for alert in deployment.alerts} <= {"budget"}
    assert deployment.decisions["staff3"].status == "clear"


def test_the_off_support_pool_stops_one_query_accounts_but_not_honest_ones(deploy):
    deployment, replica = deploy()
    answered(replica, ["old"], 20)
    deployment.sync()
    deployment.ts += 2 * DAY
    assert 115 <= answered(replica, names("thin", 500), 1, off=1) <= 125
    assert answered(replica, ["new"], 10) == 10
    assert replica.ask("new", off=1).outcome == "answered"
    assert answered(replica, ["old"], 30, off=1) == 30
    assert replica.ask("paying", off=1, plan=500).outcome == "answered"
    deployment.sync()
    assert "The off-support pool is 50% used." in [a.data.summary for a in deployment.alerts]


def test_the_service_pool_stops_a_ring_and_spares_established_accounts(deploy):
    deployment, replica = deploy(service_pool=4)
    answered(replica, ["old"], 20)
    deployment.sync()
    deployment.ts += 2 * DAY
    assert 150 <= answered(replica, names("ghost", 100), 5) <= 200
    assert replica.ask("old").noise < 0.015 < 0.1 < deployment.answers[-2].noise
    assert replica.ask("paying", plan=500).outcome == "answered"


def test_a_flood_of_new_ids_is_refused_and_leaves_nothing_behind(deploy):
    deployment, replica = deploy(max_accounts=50)
    answered(replica, ["old"], 20)
    deployment.sync()
    deployment.ts += 30 * DAY
    assert 45 <= answered(replica, names("flood", 500), 1) <= 50
    deployment.sync()
    assert len(deployment.coordinator.ledger.roster.accounts) <= 51
    assert answered(replica, ["old", "flood0"], 1) == 2
    assert replica.ask("paying", plan=500).outcome == "answered"


def test_grant_exempt_and_erase(deploy):
    deployment, replica = deploy()
    replica.ask("a", rows=100)
    replica.command("grant", "a", amount=10)
    deployment.sync()
    assert answered(replica, ["a"], 20) == 10
    replica.command("exempt", "a")
    deployment.sync()
    assert replica.ask("a", rows=500).noise == pytest.approx(0.01)
    assert deployment.decisions["a"].status == "exempt"
    deployment.sync()
    debited = dict(deployment.book.debited)
    replica.command("erase", "a")
    deployment.sync()
    assert deployment.book.debited == debited
    assert "a" not in deployment.book.accounts
    assert replica.mirror.as_update().standings == []


def test_a_clean_stop_returns_leases_and_a_crash_forfeits_them(deploy):
    deployment, replica = deploy()
    cost = replica.ask("a", rows=10).precision
    replica.mirror.close(deployment.ts)
    replica.flush()
    replica.send()
    assert sum(deployment.book.debited.values()) == pytest.approx(cost)
    replica.start()
    deployment.sync()
    leased = dict(deployment.book.debited)
    replica.start()
    deployment.sync()
    assert all(deployment.book.debited[pool] > leased[pool] for pool in POOLS)


def test_black_box_serves_under_local_limits_offline_and_settles_later(deploy):
    deployment, replica = deploy(2, service_pool=50)
    replica.start()
    assert answered(replica, ["a"], 120, online=False) == 100
    replica.start()
    assert replica.ask("a", online=False) == 429
    assert 0 < answered(replica, names("b", 40), 1, rows=50, online=False) < 2_000
    assert replica.ask("c", rows=50, online=False) == 503
    deployment.sync()
    assert deployment.book.debited["service"] >= sum(r.precision for r in deployment.answers)
    assert "gap" in {alert.kind for alert in deployment.alerts}


def test_a_certified_model_never_serves_without_a_lease(deploy):
    _, replica = deploy(2, Certified("shards", "set", 1e9))
    replica.start()
    assert replica.ask("a", online=False) == 503


def test_a_clock_that_jumps_and_returns_gives_nothing_back(deploy):
    deployment, replica = deploy()
    replica.ask("a", rows=100)
    for years in (1, 5, 9, 20, 0):
        deployment.ts = 1_000.0 + years * 365 * DAY
        replica.ask("b")
        deployment.sync()
    replica.start()
    deployment.sync()
    assert replica.ask("a") == 429


def test_idle_accounts_are_forgotten_but_not_links_exemptions_or_active_ones(deploy):
    deployment, replica = deploy()
    answered(replica, ["active", "seasonal", "ring0", "ring1", "staff"], 20)
    answered(replica, ["left", "stayed"], 10, org="firm")
    replica.command("link", "ring0", "ring1")
    replica.command("exempt", "staff")
    roster = deployment.coordinator.ledger.roster

    def months_pass(count):
        for _ in range(count):
            answered(replica, names(f"visitor-{deployment.ts}-", 10), 1)
            deployment.ts += 30 * DAY
            answered(replica, ["active"], 1)
            answered(replica, ["stayed"], 20, org="firm")
            deployment.sync()
        visitors = {account for account in roster.accounts if account.startswith("visitor")}
        assert len(visitors) == 20
        assert replica.mirror.first_seen == roster.first_seen
        return roster.accounts.keys() - visitors

    lasting = {"active", "stayed", "ring0", "ring1", "staff"}
    assert months_pass(6) == lasting | {"seasonal", "left"}
    assert months_pass(12) == lasting
    assert roster.first_seen == dict.fromkeys(lasting - {"stayed"} | {"org:firm"}, 1_000)
    assert replica.mirror.exempt == {"staff"}
    assert replica.mirror.groups.keys() == {"ring0", "ring1"}


def test_a_clock_that_jumps_ahead_forgets_no_established_account(deploy):
    deployment, replica = deploy()
    answered(replica, ["seasonal"], 20)
    for days in (30, 60, 90, 120, 5_000, 9_000, 150):
        deployment.ts = 1_000.0 + days * DAY
        replica.ask("b")
        deployment.sync()
    assert "seasonal" in replica.mirror.first_seen


def test_a_suspect_stays_so_that_its_decision_can_be_revised(deploy):
    deployment, replica = deploy()
    answered(replica, ["suspect", "visitor"], 1)
    deployment.sync()
    coordinator = deployment.coordinator
    suspicion = Change(kind="suspected", ts=deployment.ts, coalition="c", joined=("suspect",))
    coordinator.notices.note_change(suspicion)
    coordinator.notices.to_draw.clear()  # the linker has no graph of it
    for _ in range(4):
        deployment.ts += 30 * DAY
        replica.ask("active")
        deployment.sync()
    assert coordinator.ledger.roster.accounts.keys() == {"suspect", "active"}
