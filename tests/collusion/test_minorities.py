import numpy as np
import pytest

from ringfence.collusion.habitat import stray_dtype
from ringfence.collusion.minorities import Minorities
from ringfence.collusion.pattern import Pattern

WIDTH = 30


def strays(count, axis=None, surprise=0.4, seed=0):
    rows = np.zeros(count, stray_dtype(WIDTH))
    rows["heading"] = np.random.default_rng(seed).normal(0, 0.6, (count, WIDTH))
    rows["surprise"] = surprise
    if axis is not None:
        rows["heading"][:, axis] += 4
    return rows


def test_a_kind_is_known_whether_or_not_its_reference_rows_were_surprising():
    kinds = strays(40, axis=0, seed=1), strays(20, axis=1, surprise=2, seed=2)
    known = Minorities.fit(np.concatenate([strays(2_000), *kinds]))
    counts = [
        known.count_like(Pattern.found(0, strays(50, axis, 2, seed=3), 0, 1)) for axis in range(3)
    ]
    assert counts == pytest.approx([40, 20, 0], rel=0.1)


def test_no_stored_heading_is_a_single_rows():
    rows = np.concatenate([strays(300), strays(1, axis=0, surprise=3), strays(9, 1, 2, seed=1)])
    stored = Minorities.fit(rows).headings
    assert np.linalg.norm(stored[:, None] - rows["heading"], axis=2).min() > 1
