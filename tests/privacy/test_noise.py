import subprocess
import sys

import numpy as np
from scipy import stats

from ringfence.privacy.noise import fresh_normals, keyed_normals


def test_fresh_noise_is_standard_normal_and_never_repeats():
    drawn = np.concatenate([fresh_normals(rows, 7).ravel() for rows in (1, 900, 20_001, 900) * 2])
    assert stats.kstest(drawn, "norm").pvalue > 1e-7
    assert abs(np.corrcoef(drawn[1:], drawn[:-1])[0, 1]) < 0.012
    assert len(np.unique(drawn)) == len(drawn)


def test_a_forked_child_draws_its_own_noise():
    script = """
import os
from ringfence.privacy.noise import fresh_normals
fresh_normals(1, 1)
if os.fork():
    os.wait()
print(fresh_normals(1, 1).item())
"""
    child, parent = subprocess.check_output([sys.executable, "-c", script]).split()
    assert child != parent


def test_keyed_numbers_depend_on_the_key_alone():
    assert np.array_equal(keyed_normals(b"a", 5), keyed_normals(b"a", 50)[:5])
    assert not np.allclose(keyed_normals(b"a", 5), keyed_normals(b"b", 5))
    assert stats.kstest(keyed_normals(b"a", 20_000), "norm").pvalue > 0.001
