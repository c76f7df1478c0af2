"""Traffic as a test or a load generator sends it: within seconds, from one client."""

import numpy as np

PAUSE = 0.0005


def add_burst(world, owner, rows, accounts, batch=1, start=0.0, seconds=None):
    """`accounts` take turns to send `batch` rows, all from the same address and client."""
    request = np.arange(len(rows)) // batch
    pause = seconds / (request[-1] + 1) if seconds else PAUSE * batch
    for account in range(min(accounts, request[-1] + 1)):
        own = request % accounts == account
        world.open(owner, start + request[own] * pause, rows[own], "127.0.0.1", "python-requests")
