"""Mechanisms broken on purpose, which a useful audit must catch."""

import math
import os
from contextlib import ExitStack, contextmanager
from pathlib import Path
from unittest.mock import patch

from ringfence.policy.allocation import Terms
from ringfence.privacy import noise, regression, shards


def half_noise():
    def halved(rows, columns):
        return noise.fresh_normals(rows, columns) / 2

    return [patch.object(module, "fresh_normals", halved) for module in (shards, regression)]


def per_account_budget():
    """Each account gets the lifetime's precision to itself."""
    sound = Terms.__init__

    def without_lifetime(self, *arguments):
        sound(self, *arguments)
        self.lifetime = math.inf

    def own_cap(self, plan, pooled):
        return self.certified.lifetime_precision

    return [patch.multiple(Terms, __init__=without_lifetime, precision_cap=own_cap)]


def none():
    return []


@contextmanager
def planted(fault, folder):
    """Apply `fault` here, and in every Python process that starts within the block."""
    Path(folder, "sitecustomize.py").write_text(
        f"from benchmarks.canaries.faults import {fault.__name__} as fault\n"
        "for change in fault():\n    change.start()\n"
    )
    changes = [
        patch.dict(os.environ, PYTHONPATH=f"{folder}{os.pathsep}{Path(__file__).parents[2]}")
    ]
    with ExitStack() as stack:
        for change in changes + fault():
            stack.enter_context(change)
        yield
