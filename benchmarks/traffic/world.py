"""A log under construction, with the truth about who owns each account."""

from dataclasses import dataclass

import numpy as np

MINUTE, HOUR, DAY = 60.0, 3_600.0, 86_400.0
WEEK = 7 * DAY
EPOCH = 1_800_000_000 // DAY * DAY
CLIENTS = ("python-requests", "python-requests", "python-requests", "curl", "okhttp", "node")


@dataclass(frozen=True)
class Log:
    """Rows in time order."""

    ts: np.ndarray
    account: np.ndarray
    inputs: np.ndarray
    ip: np.ndarray
    user_agent: np.ndarray
    reference: np.ndarray
    reference_classes: np.ndarray
    owners: dict[str, str]  # account -> "honest", or the name of its ring

    def __len__(self):
        return len(self.ts)


class World:
    """Deals out each real row once. Only when a class runs out are its rows used again."""

    def __init__(self, rows, classes, domain, seed=0, reference=2_000):
        self.rng = np.random.default_rng(seed)
        self.domain = domain(rows, self.rng)
        self._rows, classes = rows, np.unique(classes, return_inverse=True)[1]
        held, rest = np.split(self.rng.permutation(len(rows)), [reference])
        self.reference, self._reference_classes = rows[held], classes[held]
        self._decks = [rest[classes[rest] == at] for at in range(classes.max() + 1)]
        self._dealt = np.zeros(len(self._decks), int)
        self.mix = np.bincount(classes) / len(classes)
        self.owners, self.sent = {}, []

    def real(self, count, mix=None):
        counts = self.rng.multinomial(count, self.mix if mix is None else mix)
        picks = [
            self._decks[at].take(self._dealt[at] + np.arange(counts[at]), mode="wrap")
            for at in np.flatnonzero(counts)
        ]
        self._dealt += counts
        return self._rows[self.rng.permutation(np.concatenate(picks))]

    def address(self):
        return "10.{}.{}.{}".format(*self.rng.integers(256, size=3))

    def open(self, owner, times, inputs, ip=None, client=None):
        """Add one account. Returns its id."""
        account = f"u{self.rng.integers(2**52):013x}"
        self.owners[account] = owner
        client = client or CLIENTS[self.rng.integers(len(CLIENTS))]
        self.sent.append((account, np.sort(times), inputs, ip or self.address(), client))
        return account

    def log(self):
        accounts, times, inputs, ips, clients = zip(*self.sent, strict=True)
        ts = np.concatenate(times)
        order = ts.argsort(kind="stable")
        sender = np.repeat(np.arange(len(times)), [len(own) for own in times])[order]
        account, ip, client = (np.array(of, object)[sender] for of in (accounts, ips, clients))
        rows = np.concatenate(inputs)[order]
        known = self.reference, self._reference_classes, self.owners
        return Log(EPOCH + ts[order], account, rows, ip, client, *known)
