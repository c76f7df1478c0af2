import numpy as np
import pyarrow as pa
from hypothesis import given, settings
from hypothesis import strategies as st

from ringfence_services.files.ordering import SortedRows


@settings(max_examples=60, deadline=None, derandomize=True)
@given(st.lists(st.lists(st.integers(0, 12), max_size=25), max_size=8), st.integers(0, 1500))
def test_equals_a_stable_sort_whatever_the_memory(blocks, memory):
    times = [ts for block in blocks for ts in block]
    table = pa.table({"ts": np.array(times, float), "row": np.arange(len(times))})
    ends = np.cumsum([len(block) for block in blocks])
    parts = (table[end - len(block) : end] for block, end in zip(blocks, ends, strict=True))
    rows = SortedRows(parts, memory)
    for _ in range(2):
        found = [row for part in rows for row in part["row"].to_pylist()]
        assert found == np.argsort(times, kind="stable").tolist()


def test_memory_stays_far_below_the_size_of_the_rows():
    random, memory = np.random.default_rng(0), 4 << 20
    before, peak = pa.total_allocated_bytes(), 0

    def watch(tables):
        nonlocal peak
        for table in tables:
            peak = max(peak, pa.total_allocated_bytes() - before + table.nbytes)
            yield table

    parts = (pa.table({"ts": random.random(100), "text": ["x" * 10_000] * 100}) for _ in range(50))
    ts = np.concatenate([part["ts"] for part in watch(SortedRows(watch(parts), memory))])
    assert len(ts) == 5000
    assert (np.diff(ts) >= 0).all()
    assert peak < 4 * memory
