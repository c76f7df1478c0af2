"""What Ringfence knows about a model's ordinary traffic."""

import hashlib
from functools import cached_property
from typing import NamedTuple

import msgspec
import numpy as np

from ringfence.collusion.baseline import Baseline
from ringfence.collusion.fingerprint import Fingerprinter
from ringfence.keys import Key
from ringfence.monitor.space import Space
from ringfence.queries import Inputs
from ringfence_schemas import codec

FORMAT, VERSION = "profile", 1
BLOCK_ROWS = 2_048  # encoded rows are wide, so they are described a block at a time
CALIBRATION_ROWS = 20_000
CALIBRATION_CELLS = 200_000_000


class Profile(msgspec.Struct, dict=True):
    """Learned from reference inputs. It holds no secret, so replicas and analysts can share it."""

    space: Space
    baseline: Baseline

    @classmethod
    def fit(
        cls,
        inputs: Inputs,
        robust: bool = False,
        encoder: str = "",
        accounts: np.ndarray | None = None,
    ) -> Profile:
        """`robust` is for inputs that may hold attacks. It does better with each row's account."""
        space = Space.fit(inputs, robust=robust, encoder=encoder)
        prepared = space.prepare(inputs)
        most = min(CALIBRATION_ROWS, CALIBRATION_CELLS * len(prepared) // prepared.size)
        kept = np.sort(np.random.default_rng(0).permutation(len(prepared))[:most])
        senders = (kept if accounts is None else accounts[kept]) if robust else None
        if len(prepared) > most:
            prepared = prepared[kept]
        encoded = space.encode(prepared)
        return cls(space, Baseline.fit(space, prepared, encoded, space.project(encoded), senders))

    @cached_property
    def id(self) -> str:
        return id_of(self.to_bytes())

    @cached_property
    def row_bytes(self) -> tuple[int, int]:
        """The size of one row's coordinates, and of its traits."""
        return 4 * self.space.width, self.baseline.trait_dtype.itemsize

    def to_bytes(self) -> bytes:
        return codec.pack(FORMAT, VERSION, self)

    @classmethod
    def from_bytes(cls, data: bytes) -> Profile:
        profile = codec.unpack(FORMAT, VERSION, data, cls)
        profile.__dict__["id"] = id_of(data)
        return profile

    @staticmethod
    def is_profile(first_bytes: bytes) -> bool:
        return first_bytes.startswith(codec.pack(FORMAT, 0, None)[:-2])


def id_of(stored_profile: bytes) -> str:
    return hashlib.blake2b(stored_profile, digest_size=6).hexdigest()


class Description(NamedTuple):
    """All that is kept of some rows of input."""

    coords: np.ndarray
    traits: np.ndarray
    strangeness: np.ndarray


class Describer:
    def __init__(self, profile: Profile, key: Key) -> None:
        self._space = profile.space
        self._fingerprinter = Fingerprinter(profile.space, profile.baseline, key)

    def describe(self, prepared: np.ndarray) -> Description:
        """`prepared` comes from `Space.prepare`."""
        if len(prepared) > BLOCK_ROWS:
            starts = range(0, len(prepared), BLOCK_ROWS)
            blocks = [self.describe(prepared[start : start + BLOCK_ROWS]) for start in starts]
            return Description(*map(np.concatenate, zip(*blocks, strict=True)))
        encoded = self._space.encode(prepared)
        coords = self._space.project(encoded)
        traits = self._fingerprinter.traits(prepared, encoded, coords)
        return Description(coords, traits, self._space.strangeness(coords))
