"""Short ways to write the records that the history stores."""

from ringfence_schemas.decisions import Alert, AlertData, Allowance, Decision, Evidence, iso
from ringfence_schemas.events import Command, Request
from ringfence_schemas.records import Edge, Reading, Record
from ringfence_schemas.updates import PoolLevel

DAY = 86_400
MONDAY = 1_767_571_200.0  # 2026-01-05T00:00:00Z
TUESDAY = MONDAY + DAY
OVERLAP = Evidence("overlap", "They sent near-copies of each other's inputs.", 12.5)


def request(ts, account, **fields):
    charged = fields.get("outcome", "answered") == "answered"
    defaults = {"id": f"r-{account}-{ts:.0f}", "model": "spam", "rows": 10, "budget": "account"}
    defaults |= {"noise": 0.02, "precision": 25_000.0} if charged else {"used": 1.0}
    return Request(ts=ts, account=account, **defaults | fields)


def decision(ts, account, revision, status="linked", coalition="c-1", exhausted=False):
    return Decision(
        account=account,
        status=status,
        coalition=coalition,
        budget={"spam": Allowance(100.0, 100.0 if exhausted else 30.0, 75_000.0, exhausted)},
        evidence=(OVERLAP,) if coalition else (),
        mode="enforce",
        revision=revision,
        decided_at=iso(ts),
        expires_at=iso(ts + 30 * DAY),
    )


def alert(ts, kind, subject, summary, **data):
    return Alert(
        id=f"{kind}-{ts:.0f}",
        type=f"ringfence.{kind}.v1",
        subject=subject,
        time=iso(ts),
        data=AlertData(summary=summary, **data),
    )


def command(ts, action, *accounts, **fields):
    return Command(ts=ts, id=f"{action}-{ts:.0f}", action=action, accounts=accounts, **fields)


def ring_week():
    """ann, bob and cat are linked on Monday and refused on Tuesday. cat is cleared on Wednesday."""
    ring = ("ann", "bob", "cat")
    linked, refused, cleared = MONDAY + 7_200, TUESDAY + 36_000, TUESDAY + DAY
    about_ring = {"coalition": "c-1", "size": 3, "accounts": ring, "evidence": (OVERLAP,)}
    exhausted = {"budget": "coalition", "allowance": 100.0, "spent": 100.0}
    return [
        Record(
            revision=1,
            ts=linked,
            requests=[
                request(MONDAY + 60 * minute, account, used=0.1, signals=(7, 9, 0))
                for minute, account in enumerate((*ring, "dan"))
            ],
            decisions=[decision(linked, account, 1) for account in ring],
            alerts=[alert(linked, "linked", "c-1", "3 accounts share a budget.", **about_ring)],
            readings=[
                Reading(MONDAY, "spam", "account", "ann", 1, 10, 0.1, 10.0, 25_000.0),
                Reading(linked, "spam", "coalition", "c-1", 3, 30, 0.2, 30.0, 75_000.0),
                Reading(linked, "spam", "service", "", 4, 40, 0.25, 40.0, 100_000.0),
            ],
            edges=[
                Edge("c-1", "ann", "bob", "overlap", 9.0),
                Edge("c-1", "bob", "cat", "timing", 7.0),
            ],
            pools=[PoolLevel("spam", 681, "service", 100_000.0, 900_000.0)],
        ),
        Record(
            revision=2,
            ts=refused + 60,
            requests=[
                request(refused - 60, "bob", rows=70, noise=0.1, budget="coalition", used=0.99),
                request(refused, "ann", outcome="refused", **exhausted),
                request(refused + 60, "ann", outcome="refused", **exhausted),
            ],
            decisions=[decision(refused - 60, account, 2, exhausted=True) for account in ring],
            alerts=[alert(refused, "budget", "ann", "ann has spent its plan.", accounts=("ann",))],
            readings=[Reading(refused - 60, "spam", "coalition", "c-1", 3, 100, 0.5, 100.0, 8e4)],
        ),
        Record(
            revision=3,
            ts=cleared,
            commands=[command(cleared, "unlink", "cat", operator="ops", reason="cat is a lab")],
            decisions=[decision(cleared, "cat", 3, "clear", None)],
        ),
    ]
