import json

from ringfence_schemas.records import Reading, Record
from tests.support.records import DAY, MONDAY, decision, request


def shadowed(account, rows, days=(0, 3), **fields):
    return [request(MONDAY + d * DAY, account, rows=rows, shadow=True, **fields) for d in days]


def test_flips_refusals_and_sizes(place, history, ringfence):
    requests = [
        *shadowed("typical", 100, flips=2, compared=True),
        *shadowed("typical", 100, days=[1], outcome="refused"),
        *shadowed("narrow", 1_000),
        *shadowed("odd", 50, days=[1], off_support=b"\1" * 50),
        *shadowed("odd", 200, days=[2], outcome="refused", budget="off-support"),
        *shadowed("ring", 10**6, outcome="refused", budget="coalition"),
        *shadowed("enterprise", 10**5, plan=1e7),
        request(MONDAY, "enforced", outcome="refused"),
    ]
    narrow = Reading(MONDAY, "spam", "account", "narrow", 1, 1_000, 0.1, 100.0, 1.0)
    linked = decision(MONDAY, "ring", 1)
    history.write(
        [Record(revision=1, ts=MONDAY, requests=requests, readings=[narrow], decisions=[linked])]
    )

    (report,) = json.loads(ringfence("shadow-report", "--json", *place.flags))["models"]
    assert (report["requests"], report["refusals"], report["flipped_rows"]) == (11, 4, 4)
    assert [
        (row["account"], row["status"], row["refusals"], row["flipped_rows"], row["refused_by"])
        for row in report["affected"]
    ] == [
        ("ring", "linked", 2, 0, ["coalition"]),
        ("typical", "clear", 1, 4, ["account"]),
        ("odd", "clear", 1, 0, ["off-support"]),
    ]
    # Three days are a tenth of a period. The largest demand is typical's 300 rows, of 2,550 in all.
    assert report["suggested"] == {
        "plan": 1.5 * 10 * 300,
        "service_pool": 23,
        "off_support_pool": 1.3,
        "callers": 3,
        "projection": 10,
    }
    text = ringfence("shadow-report", "--period-days", 60, "--top", 1, *place.flags)
    assert "Suggested: --plan 9000 --service-pool 23" in text
    assert "flipped: 4 of 200 (2.00%)" in text and "unknown for 202,050 rows" in text
    assert "ring" in text and "typical" not in text


def test_without_shadow_traffic_it_says_so(place, week, ringfence):
    assert "no shadow traffic" in ringfence("shadow-report", *place.flags, status=2)
