from collections import Counter

import numpy as np
from hypothesis import given, settings
from hypothesis import strategies as st

from ringfence_services.audit.ring import Ring, account_names


def limited(plans):
    """An oracle that echoes rows, and the rows that each account was answered."""
    used = Counter()

    def oracle(account, rows):
        if used[account] + len(rows) > plans[account]:
            return None
        used[account] += len(rows)
        return rows

    return oracle, used


@settings(derandomize=True, deadline=None)
@given(st.lists(st.integers(0, 90), min_size=1, max_size=6), st.integers(1, 400))
def test_answers_stay_with_their_rows_and_within_the_budget(plans, budget):
    names = account_names("a", len(plans))
    oracle, used = limited(dict(zip(names, plans, strict=True)))
    ring, rows = Ring(oracle, names, budget), np.arange(500.0)[:, None]
    places, answers = ring.ask(rows)
    assert answers.ravel().tolist() == places.tolist() == sorted(set(places.tolist()))
    assert ring.answered == len(places) == used.total()
    assert ring.answered + ring.refused <= budget
    assert ring.left == 0


def test_every_plan_is_used_to_its_last_row():
    plans = {"a": 37, "b": 0, "c": 101}
    oracle, used = limited(plans)
    Ring(oracle, list(plans), 1_000).ask(np.zeros((1_000, 1)))
    assert used == Counter(plans)


def test_as_many_accounts_as_queries_send_one_each():
    names = account_names("a", 50)
    oracle, used = limited(dict.fromkeys(names, 9))
    Ring(oracle, names, 50).ask(np.zeros((80, 1)))
    assert used == Counter(names)
