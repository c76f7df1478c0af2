"""The deployment's secret, and everything that is derived from it."""

import hashlib
import ipaddress
from functools import lru_cache

import numpy as np

from ringfence_schemas.errors import InputError

MIN_SECRET_BYTES = 16


class Key:
    """Replicas that share a secret share their field and their hashes."""

    def __init__(self, secret: bytes) -> None:
        if len(secret) < MIN_SECRET_BYTES:
            raise InputError(f"the key must be at least {MIN_SECRET_BYTES} bytes long")
        self._root = hashlib.blake2b(secret, digest_size=32).digest()
        self.id = self.derive("id").hex()[:16]
        self.signals = lru_cache(maxsize=65_536)(self._signals)

    def derive(self, purpose: str) -> bytes:
        """32 bytes that say nothing about those of any other purpose."""
        text = purpose.encode(errors="surrogatepass")
        return hashlib.blake2b(text, key=self._root, digest_size=32).digest()

    def generator(self, purpose: str) -> np.random.Generator:
        """A repeatable stream for secret constants. Never for fresh noise."""
        return np.random.default_rng(int.from_bytes(self.derive(purpose)))

    def _signals(self, address: str, client: str, payment: str = "") -> tuple[int, int, int]:
        """Keyed 63-bit hashes of the gateway's signals, with 0 for one that is missing."""
        return (
            self._hash("network", _network(address)),
            self._hash("client", client),
            self._hash("payment", payment),
        )

    def _hash(self, kind: str, text: str) -> int:
        return int.from_bytes(self.derive(f"{kind}:{text}")[:8]) >> 1 | 1 if text else 0


def _network(address: str) -> str:
    """One subscriber holds a whole IPv6 /64, so its addresses count as one."""
    if ":" not in address:
        return address
    try:
        parsed = ipaddress.IPv6Address(address)
    except ValueError:
        return address
    return str(parsed.ipv4_mapped or f"{int(parsed) >> 64:x}::/64")
