"""An operator's commands against a real `ringfence serve`."""

import json

from ringfence_services.cli.main import main


def test_actions_are_authenticated_recorded_in_force_and_kept_through_a_crash(site):
    site.start()
    accounts = ("ann", "bob", "cat", "dan", "vip", "former-vip", "buyer")
    assert {site.status(account, 70) for account in accounts} == {200}
    assert {site.status(account, 70) for account in accounts} == {429}
    for command in (["link"], ["unlink"], ["exempt"], ["erase"], ["grant", "--amount", 5]):
        assert "token" in site.run(*command, "ann", "bob", "--token", "wrong", status=2)
    assert "token" in site.run("sql", "SELECT 1", "--token", "wrong", status=2)
    assert "two accounts" in site.run("link", "ann", "ann", status=2)
    assert "no model named x" in site.run("grant", "ann", "--amount", 5, "--model", "x", status=2)

    # These words are printed only when the sidecar found the action in force within 10 s.
    by = ("--operator", "ops", "--reason", "ticket 7")
    assert site.run("link", "ann", "bob", "cat", "idle", *by) == "Linked ann, bob, cat, idle.\n"
    assert site.status("cat", 1) == 429
    assert "Unlinked" in site.run("unlink", "cat", *by)
    assert "Exempted" in site.run("exempt", "vip", "former-vip", *by)
    assert site.status("former-vip", 150) == 200
    assert "Ended" in site.run("exempt", "former-vip", "--undo", *by)
    assert "Raised" in site.run("grant", "buyer", "--amount", 1_000, *by)

    def check():
        expected = {"ann": 429, "idle": 429, "cat": 200, "dan": 200}
        assert {account: site.status(account, 1) for account in expected} == expected
        expected = {"vip": 200, "buyer": 200, "former-vip": 429, "dan": 429}
        assert {account: site.status(account, 70) for account in expected} == expected
        recorded = "SELECT action FROM actions WHERE operator = 'ops' AND reason = 'ticket 7'"
        actions = site.column(f"{recorded} ORDER BY ts")
        assert actions == ["link", "unlink", "exempt", "unexempt", "grant"]
        assert site.column("SELECT members FROM coalitions") == [["ann", "bob", "idle"]]

    check()
    site.kill()
    assert "no sidecar answers" in site.run("exempt", "ann", status=2)
    site.start()
    check()
    assert site.column("SELECT count() FROM requests") == [2 * len(accounts) + 2 + 2 * 8]

    refusal = site.send("idle", 1).headers["Ringfence-Request-Id"]
    live = site.run("explain", refusal)
    assert "Too little was left of the joint budget of coalition c-1 (3 accounts)" in live
    assert "of 100 equivalent queries were already spent" in live
    site.stop()
    assert site.run("explain", refusal) == live
    assert "ops granted it 1,000 more equivalent queries" in site.run("explain", "buyer")


def test_erase_leaves_no_trace_on_disk_and_refunds_no_pool(site):
    name = "Zq7-erase-me-Xk9"
    site.start()
    assert [site.status(account, 70) for account in (name, name, "ann")] == [200, 429, 200]
    site.run("link", name, "ann", "bob")
    assert name in site.column("SELECT account FROM requests")
    site.run("erase", name, "--reason", "case 12")
    site.kill()
    site.start()
    assert "holds no account" in site.run("explain", name, status=2)
    assert site.column("SELECT reason FROM actions WHERE action = 'erase'") == ["case 12"]
    site.stop()
    files = [path for path in site.folder.rglob("*") if path.is_file()]
    assert [path for path in files if name.encode() in path.read_bytes()] == []
    (debited,) = site.column("SELECT argMax(debited, ts) FROM pools WHERE pool = 'service'")
    (kept,) = site.column("SELECT sum(precision) FROM requests")
    assert debited >= 1.99 * kept


def test_a_profile_is_learned_in_shadow_and_rolled_back_without_resetting_spending(site, ringfence):
    captured, learned = site.folder / "captured", site.folder / "learned.profile"
    site.start("--shadow", "--capture", captured)
    for account in ("ann", "bob", "cat", "dan", "eve"):
        assert site.status(account, 70) == 200
    assert site.status("ann", 70) == 200
    (report,) = json.loads(site.run("shadow-report", "--json"))["models"]
    assert (report["refusals"], report["affected"][0]["account"]) == (1, "ann")
    assert report["flipped_rows"] > 0 and report["suggested"]["plan"] >= 140

    ringfence("fit", captured / "m.jsonl", "-o", learned)
    site.start(profile=learned)
    assert [site.status("ann", 70), site.status("new", 70)] == [429, 200]
    site.start()
    assert [site.status("ann", 70), site.status("new", 70), site.status("new", 1)] == [
        429,
        429,
        200,
    ]
    first, second, third = site.column(
        "SELECT profile FROM requests WHERE outcome = 'answered' AND account IN ('bob', 'new') "
        "ORDER BY ts"
    )
    assert first == third != second


def test_an_action_on_an_account_that_never_called_is_pointed_out(site, capsys):
    site.start()
    site.send("ann", 1)
    assert main(["erase", "ann", "anne", "--data-dir", str(site.data_dir)]) == 0
    assert "no request from anne; check" in capsys.readouterr().err
