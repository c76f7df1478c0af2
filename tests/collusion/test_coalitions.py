from itertools import combinations

from hypothesis import given, settings
from hypothesis import strategies as st

from ringfence.collusion.coalitions import SUSPICION_LASTS, Coalitions
from ringfence.collusion.group import Finding
from ringfence_schemas import codec
from ringfence_schemas.decisions import Evidence

FINDING = Finding(Evidence("overlap", "They copy each other.", 7.0))


def ring(book, prefix, size, ts=0.0):
    names = [f"{prefix}{at}" for at in range(size)]
    for at, name in enumerate(names):
        book.accuse(name, FINDING, names[max(at - 3, 0) : at], ts)
    return names


def members(book):
    return {name: set(group.members) for name, group in book.groups.items()}


def test_a_group_is_suspected_then_linked_and_keeps_its_id():
    book = Coalitions()
    ring(book, "a", 30)
    changes = book.take_changes()
    assert changes[0].kind == "suspected"
    assert changes[-1].kind == "linked"
    assert {change.coalition for change in changes} == {"c-1"}
    assert len(book.view("c-1").members) == 30


def test_accounts_that_point_to_one_victim_are_linked_without_it():
    book = Coalitions()
    for name in "abc":
        book.accuse(name, FINDING, ["victim"], 0.0)
    assert members(book) == {"c-1": set("abc")}


def test_one_bridge_account_does_not_fuse_two_groups():
    book = Coalitions()
    one, other = ring(book, "a", 10), ring(book, "b", 10)
    for pair in zip(one, other, strict=True):
        book.accuse("bridge", FINDING, pair, 1.0)
    assert sorted(len(group - {"bridge"}) for group in members(book).values()) == [10, 10]


def test_several_independent_ties_merge_into_the_older_id():
    book = Coalitions()
    one, other = ring(book, "a", 10), ring(book, "b", 10, ts=5.0)
    for first, second in zip(one[:4], other, strict=False):
        book.accuse(second, FINDING, [first], 9.0)
    assert members(book) == {"c-1": {*one, *other}}
    assert book.view("c-1").members["b0"] == 5.0
    assert [c.related for c in book.take_changes() if c.kind == "merged"] == [("c-2",)]


def test_a_group_that_grew_from_a_bridge_is_split_off():
    book = Coalitions()
    one = ring(book, "a", 8)
    other = [f"b{at}" for at in range(14)]
    for at, name in enumerate(other):
        book.accuse(name, FINDING, other[max(at - 3, 0) : at] or ["a7"], 1.0)
    assert sorted(map(sorted, members(book).values())) == [sorted(one), sorted(other)]
    assert "split" in [change.kind for change in book.take_changes()]


def test_a_suspicion_without_further_evidence_is_retracted():
    book = Coalitions()
    ring(book, "a", 2)
    kept = ring(book, "b", 3)
    book.expire(SUSPICION_LASTS + 1)
    assert list(members(book).values()) == [set(kept)]
    assert set(book.take_changes()[-1].left) == {"a0", "a1"}


NAMES = st.sampled_from([f"account-{letter}" for letter in "abcdefghijklmnop"])
ACTIONS = st.sampled_from(["accuse"] * 8 + ["link", "release", "forget", "withdraw"])


@settings(max_examples=150, deadline=None, derandomize=True, database=None)
@given(st.lists(st.tuples(ACTIONS, NAMES, st.lists(NAMES, max_size=3)), min_size=20, max_size=60))
def test_changes_reproduce_the_coalitions(script):
    book, replayed = Coalitions(), {}
    for ts, (action, actor, others) in enumerate(script):
        if action == "accuse":
            book.accuse(actor, FINDING, [other for other in others if other != actor], ts)
        elif action == "link":
            book.link([actor, *others], ts)
            assert all(
                book.linked_group(a) == book.linked_group(b) != ""
                for a, b in combinations({actor, *others}, 2)
            )
        elif action == "release":
            book.release([actor, *others], ts, "Released.")
        elif action == "withdraw":
            book.withdraw([actor, *others], "overlap", ts, "Withdrawn.")
        else:
            book.forget(actor, ts)
            assert actor.encode() not in codec.pack(
                "test", 1, (book.accused, book.groups, book.followers)
            )
        for change in book.take_changes():
            replayed |= dict.fromkeys(change.joined, (change.coalition, change.status))
            replayed = {name: place for name, place in replayed.items() if name not in change.left}
        groups = book.groups.values()
        assert replayed == {name: (g.id, g.status) for g in groups for name in g.members}
        assert all(len(group.members) >= 2 for group in groups)
