import time
from contextlib import closing

import pytest

from ringfence_schemas.errors import InputError
from ringfence_schemas.records import Record
from tests.support.records import DAY, MONDAY, TUESDAY, alert, decision, request, ring_week

VIEWS = (
    "requests daily_usage leakage decisions memberships coalitions evidence edges alerts pools "
    "actions"
)


def everything(history):
    return {view: sorted(history.query(f"SELECT * FROM {view}").rows) for view in VIEWS.split()}


def test_a_request_keeps_its_budget_noise_and_time(history):
    sent = request(
        MONDAY + 0.125, "ann", off_support=b"\1\0\1", shadow=True, signals=(2**63 - 1, 0, 5)
    )
    history.write([Record(revision=1, ts=MONDAY, requests=[sent])])
    (row,) = history.query("SELECT * FROM requests").dicts()
    assert row | {"time": "2026-01-05T00:00:00Z", "ts": MONDAY + 0.125, "budget": "account"} == row
    assert row | {"noise": 0.02, "off_support": 2, "shadow": 1, "network": 2**63 - 1} == row


def test_a_replay_changes_no_view(week):
    before = everything(week)
    assert all(before.values())
    week.write(ring_week())
    for record in ring_week():
        week.write([record])
    assert everything(week) == before
    totals = week.query("SELECT sum(requests), sum(refused_requests) FROM daily_usage")
    assert totals.rows == [[7, 2]]


def test_membership_as_of_any_time(week):
    week.write([Record(revision=4, ts=MONDAY, decisions=[decision(MONDAY + 3 * DAY, "cat", 4)])])

    def members(ts):
        found = week.query(
            "SELECT account FROM memberships WHERE coalition = 'c-1' "
            "AND since <= {at:DateTime} AND {at:DateTime} < until ORDER BY account",
            {"at": ts},
        )
        return [account for (account,) in found.rows]

    assert members(MONDAY) == []
    assert members(TUESDAY) == members(MONDAY + 3 * DAY) == ["ann", "bob", "cat"]
    assert members(MONDAY + 2 * DAY) == ["ann", "bob"]
    assert week.query("SELECT count() FROM memberships WHERE account = 'ann'").rows == [[1]]


def test_a_log_that_spans_years_is_stored_whole(history):
    times = [0.0, 1e11, *(MONDAY - day * DAY for day in range(130))]
    history.write([Record(revision=1, ts=MONDAY, requests=[request(ts, "ann") for ts in times])])
    assert history.query("SELECT count() FROM requests").rows == [[132]]


def test_retention_drops_old_days_and_keeps_memberships(place, week):
    later = TUESDAY + 10 * DAY + 60
    with closing(place.open(10)) as history:
        history.write([Record(revision=9, ts=later, requests=[request(later, "dan")])])
    assert week.query(
        "SELECT count(), min(ts) > {t:Float64} FROM requests", {"t": TUESDAY}
    ).rows == [[4, 1]]
    kept = everything(week)
    assert [len(kept[view]) for view in ("leakage", "pools", "alerts", "actions")] == [1, 0, 1, 1]
    assert week.query("SELECT members FROM coalitions").rows == [[["ann", "bob"]]]


def test_a_timestamp_from_the_future_expires_nothing(place, history):
    now, future = time.time(), time.time() + 1_000 * DAY
    record = Record(
        revision=1,
        ts=future,
        requests=[request(now, "ann"), request(future, "bob")],
        alerts=[alert(now, "drift", "spam", "Traffic shifted.")],
    )
    with closing(place.open(10)) as writer:
        writer.write([record])
    assert [len(everything(history)[view]) for view in ("requests", "alerts")] == [2, 1]


def test_migrating_again_keeps_the_data_and_a_newer_schema_is_refused(week):
    before = everything(week)
    week.migrate()
    assert everything(week) == before
    week._engine.insert("migrations", {"version": [9999]})
    with pytest.raises(InputError, match="schema version 9999"):
        week.migrate()
