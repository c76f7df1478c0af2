import re
from contextlib import closing

from ringfence_schemas.records import Record
from tests.support.records import DAY, MONDAY, alert, command, request, ring_week

FRIDAY = MONDAY + 4 * DAY


def erasure(*accounts, ts=FRIDAY):
    return Record(revision=9, ts=ts, commands=[command(ts, "erase", *accounts, reason="case 12")])


def sent(ts, account):
    return Record(revision=10, ts=ts, requests=[request(ts, account)])


def dump(history):
    """Every stored row, and the text of every mutation."""
    tables = [name for (name,) in history.query("SHOW TABLES").rows]
    rows = [history.query(f"SELECT * FROM {table}").rows for table in tables]
    mutations = "SELECT command FROM system.mutations WHERE database = currentDatabase()"
    return repr([rows, history.query(mutations).rows])


def test_an_erased_account_is_gone_and_no_replay_brings_it_back(place, week):
    assert "'ann'" in dump(week) and "cat is a lab" in dump(week)
    week.write([erasure("ann", "cat")])
    first = dump(week)
    week.write(ring_week())
    with closing(place.open()) as successor:
        successor.write([*ring_week(), erasure("ann", "cat")])
    for stored in (first, dump(week)):
        assert re.findall(r".{0,80}\b(?:ann|cat)\b.{0,80}", stored) == []
    assert week.query("SELECT DISTINCT account FROM requests ORDER BY account").rows == [
        ["bob"],
        ["dan"],
    ]
    assert week.query("SELECT accounts FROM alerts").rows == [[["bob"]]]
    assert week.query("SELECT action, size, reason FROM actions ORDER BY ts").rows == [
        ["unlink", 1, "[erased]"],
        ["erase", 2, "case 12"],
    ]


def test_what_the_account_does_afterwards_is_kept_through_a_replay(history):
    log = [sent(MONDAY, "ann"), erasure("ann"), sent(FRIDAY + 60, "ann")]
    for _ in range(2):
        history.write(log)
        assert history.query("SELECT ts FROM requests").rows == [[FRIDAY + 60]]


def test_rows_from_a_clock_that_runs_ahead_are_erased_too(history):
    log = [sent(FRIDAY + 60, "ann"), erasure("ann")]
    history.write(log)
    history.write(log[:1])
    assert history.query("SELECT ts FROM requests").rows == []


def test_thousands_of_accounts_go_at_once(week):
    week.write([erasure("ann", *map(str, range(1_500)), "dan")])
    assert week.query("SELECT DISTINCT account FROM requests ORDER BY account").rows == [
        ["bob"],
        ["cat"],
    ]


def test_an_account_named_like_a_coalition_takes_nothing_of_the_coalition(week):
    spent = alert(MONDAY, "budget", "c-1", "A coalition has used up its budget.", coalition="c-1")
    log = [*ring_week(), Record(revision=5, ts=MONDAY, alerts=[spent]), erasure("c-1", "x'\\")]
    week.write(log)
    count = "SELECT count() FROM leakage WHERE name = 'c-1'"
    assert week.query(count).rows == [[2]]
    assert week.query("SELECT count() FROM alerts WHERE subject = 'c-1'").rows == [[2]]
