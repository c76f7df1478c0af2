import json

import pytest

from ringfence_schemas.errors import InputError
from ringfence_schemas.records import Record
from ringfence_services.history.window import WindowSettings
from tests.support.records import DAY, MONDAY, TUESDAY, decision, request


@pytest.fixture
def explain(place, week, ringfence):
    return lambda *arguments, **how: ringfence("explain", *arguments, *place.flags, **how)


def test_why_was_this_customer_throttled_on_tuesday(explain):
    text = explain("ann", "--on", "2026-01-06")
    assert "2 requests (20 rows) to spam were refused with 429" in text
    assert "Too little was left of the joint budget of coalition c-1 (3 accounts)" in text
    assert "had 10 rows, and 100 of 100 equivalent queries were already spent" in text
    assert "precision" not in text
    assert "near-copies" in text
    assert "None was refused" in explain("ann", "--on", "2026-01-05")


def test_an_account_is_explained_as_it_stood_then(explain):
    then = json.loads(explain("cat", "--until", "2026-01-06", "--json"))
    assert (then["standing"]["coalition"], then["actions"]) == ("c-1", [])
    assert then["window"] == {"since": None, "until": "2026-01-06T00:00:00.000Z"}
    now = json.loads(explain("cat", "--json"))
    assert now["standing"]["status"] == "clear"
    assert "ops unlinked it: cat is a lab" in now["text"]


def test_a_coalition_and_a_request(explain):
    found = json.loads(explain("c-1", "--json"))
    assert [member["account"] for member in found["members"]] == ["ann", "bob"]
    assert [action["action"] for action in found["actions"]] == ["unlink"]
    assert "sent 6 requests, of which 2 were refused" in found["text"]
    text = explain(request(TUESDAY + 35_940, "bob").id)
    assert "The noise was 0.1, set by the joint budget of coalition c-1" in text
    assert "holds no account, coalition or request named 'eve'" in explain("eve", status=2)


def test_every_cause_of_a_refusal_is_told_apart(week, explain):
    causes = {
        "was left of the account's own plan": {},
        "was left of the plan of organisation acme": {"org": "acme"},
        "the plan's precision": {"model": "other", "allowance": 100, "spent": 5},
        "was left of the service pool": {"budget": "service"},
        "was left of the off-support pool": {"budget": "off-support"},
        "larger than the whole of": {"outcome": "too-large"},
        "could not reach the ledger": {"outcome": "unavailable", "budget": "service"},
        "would have been refused": {"shadow": True},
    }
    requests = [
        request(MONDAY + second, "eve", **{"outcome": "refused"} | fields)
        for second, fields in enumerate(causes.values())
    ]
    week.write([Record(revision=7, ts=MONDAY, requests=requests)])
    text = explain("eve")
    assert [text.count(cause) > 0 for cause in causes] == [True] * len(causes)
    assert "sent 8 requests, of which 7 were refused. Shadow mode spared 1." in text


def test_an_account_cannot_hide_a_coalition_or_write_to_the_terminal(week, explain):
    requests = [request(MONDAY, "c-1")]
    decisions = [decision(TUESDAY, "\x1b[2J", 7)]
    week.write([Record(revision=7, ts=MONDAY, requests=requests, decisions=decisions)])
    assert "see --kind coalition" in explain("c-1")
    assert "Members: ann, bob, \\x1b[2J." in explain("c-1", "--kind", "coalition")


def test_days_by_name():
    thursday_noon = MONDAY + 3.5 * DAY

    def window(**flags):
        return WindowSettings(**flags).window(thursday_noon)

    assert window(on="Tuesday") == (TUESDAY, TUESDAY + DAY)
    assert window(on="thursday") == window(on="today") == (MONDAY + 3 * DAY, MONDAY + 4 * DAY)
    assert window(on="friday").since == MONDAY - 3 * DAY
    assert window(since="2026-01-06T01:00+01:00", until="yesterday") == (TUESDAY, TUESDAY + DAY)
    for flags in ({"on": "someday"}, {"on": "today", "since": "1"}, {"since": "9", "until": "8"}):
        with pytest.raises(InputError):
            window(**flags)
