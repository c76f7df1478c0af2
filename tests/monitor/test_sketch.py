import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from ringfence.monitor.sketch import Sketch
from ringfence_schemas.errors import InputError

SIZE = 6


@settings(derandomize=True, deadline=None)
@given(st.lists(st.integers(0, 9) | st.just(5_000), min_size=1, max_size=8), st.randoms())
def test_any_order_of_sums_and_storage_gives_the_gram_matrix(counts, random):
    rng = np.random.default_rng(0)
    blocks = [rng.standard_normal((count, SIZE), np.float32) for count in counts]
    parts = [Sketch.of(block, len(block) // 2) for block in blocks]
    at_once = Sketch.total(parts)
    while len(parts) > 1:
        random.shuffle(parts)
        parts.append(Sketch.from_bytes((parts.pop() + parts.pop()).to_bytes()))
    rows = np.concatenate(blocks).astype(float)
    for sketch in (at_once, parts[0], at_once.folded()):
        np.testing.assert_allclose(sketch.matrix(), rows.T @ rows, atol=1e-8)
        assert (sketch.rows, sketch.off_support) == (len(rows), sum(n // 2 for n in counts))
        assert len(sketch.to_bytes()) < 400


def test_many_small_sketches_add_up():
    rows = np.random.default_rng(0).standard_normal((10_000, 1, SIZE), np.float32)
    flat = rows[:, 0].astype(float)
    np.testing.assert_allclose(Sketch.total(map(Sketch.of, rows)).matrix(), flat.T @ flat)


@pytest.mark.parametrize("count", [1, SIZE, 50])
def test_loose_and_packed_sketches_are_read_alike(count):
    rng = np.random.default_rng(0)
    rows, basis = rng.standard_normal((count, SIZE), np.float32), rng.standard_normal((SIZE, 4))
    gram = rows.T.astype(float) @ rows
    expected = np.eye(4) - np.linalg.inv(np.eye(4) + 3 * basis.T @ gram @ basis)
    for sketch in (Sketch.of(rows), Sketch.of(rows).folded()):
        np.testing.assert_allclose(sketch.last_column(), gram[:, -1])
        np.testing.assert_allclose(sketch.known(basis, 3), expected, atol=1e-10)
        leading = sketch.known(np.eye(SIZE, SIZE - 1), 3)
        np.testing.assert_allclose(sketch.known(None, 3), leading, atol=1e-10)


def test_damaged_bytes_are_refused():
    with pytest.raises(InputError, match="sketch"):
        Sketch.from_bytes(Sketch.of(np.ones((2, SIZE), np.float32)).to_bytes()[:-3])
