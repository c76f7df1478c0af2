import logging

import pytest


@pytest.fixture(autouse=True)
def _keep_logging():
    """A command that runs in this process points the root logger at its own test's stderr."""
    root = logging.getLogger()
    handlers, level = root.handlers[:], root.level
    yield
    root.handlers[:] = handlers
    root.setLevel(level)
