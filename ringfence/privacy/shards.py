"""Subsample and aggregate: each record can move only one of many models."""

import math
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import msgspec
import numpy as np

from ringfence.keys import Key
from ringfence.privacy.accountant import precision_cap
from ringfence.privacy.channel import Channel, Outputs, Rows
from ringfence.privacy.labels import two_sided
from ringfence.privacy.noise import fresh_normals
from ringfence.privacy.settings import MechanismSettings
from ringfence_schemas.errors import InputError
from ringfence_schemas.policy import Certified, Policy

# Less noise than this buys little accuracy from an ensemble, and more soon costs a lot.
THRIFTY_NOISE, NOISE_GROWTH = 0.12, 2.0
PLANS_SERVED = 100  # noise is lowered only if the cap would still last this many plans


def assign_shards(ids: Iterable[str | int], shards: int, key: Key) -> np.ndarray:
    """Each record's shard. It depends on that record's id alone, so no other record ever moves."""
    hashes = (int.from_bytes(key.derive(f"shard:{record}")) for record in ids)
    return np.fromiter((value % shards for value in hashes), np.intp)


class Shards:
    def __init__(self, settings: MechanismSettings, channels: Sequence[Channel]) -> None:
        if settings.shards < 2 or not settings.epsilon or not settings.dataset:
            raise InputError("shards needs --shards (2 or more), --epsilon and --dataset")
        if not channels or any(c.is_scores and not c.declared_classes for c in channels):
            raise InputError(
                "shards needs outputs and their classes declared, as in --output "
                "NAME=probabilities:10, since the models' own classes depend on their data"
            )
        self._settings = settings
        self.sensitivity = math.sqrt(2) / settings.shards
        self._cap = precision_cap(self.sensitivity, settings.epsilon, settings.delta)
        self.certified = Certified("shards", settings.dataset, self._cap, self.sensitivity)
        self.failures = 0

    def accept(
        self, channels: Sequence[Channel], raw: Mapping[str, np.ndarray] | None, rows: int
    ) -> Outputs:
        """The mean of the clipped votes. A shard's failure replaces that shard's vote alone."""
        accepted, failed = {}, np.zeros(rows, dtype=bool)
        for channel in channels:
            votes, valid = self._votes(channel, (raw or {}).get(channel.name), rows)
            fixed = channel.domain.centre(votes.shape[-1])
            accepted[channel.name] = np.where(valid[..., None], votes, fixed).mean(axis=1)
            failed |= ~valid.all(axis=1)
        self.failures += int(failed.sum())
        return accepted

    def _votes(
        self, channel: Channel, raw: np.ndarray | None, rows: int
    ) -> tuple[np.ndarray, np.ndarray]:
        """Rows by shards by width, and which of the votes count."""
        width = len(channel.declared_classes) or channel.spec.width
        voters = 1 if self._settings.shards_averaged else self._settings.shards
        nothing = np.zeros((rows, 1, width)), np.zeros((rows, 1), dtype=bool)
        if raw is None or raw.shape[:1] != (rows,) or raw.size % (rows * voters):
            return nothing
        if raw.ndim > 2 and voters > 1 and raw.shape[1] != voters:
            return nothing  # with the axes swapped, one model would be spread over many votes
        raw = raw.reshape(rows, voters, -1)
        if channel.spec.kind == "label":
            if raw.shape[-1] != 1:
                return nothing
            votes = channel.clip(raw[..., 0])
            return votes, votes.sum(axis=-1) > 0
        one_sided = channel.is_scores and (raw.shape[-1], width) == (1, 2)
        if raw.shape[-1] != width and not one_sided:
            return nothing
        with np.errstate(all="ignore"):
            numbers = raw if raw.dtype.kind in "fiub" else _numbers(raw)
            votes = channel.clip(numbers)
        valid = np.isfinite(numbers).all(axis=-1) & np.isfinite(votes).all(axis=-1)
        return two_sided(votes) if one_sided else votes, valid

    def release(self, channel: Channel, accepted: Outputs, rows: Rows) -> Outputs:
        mean = accepted[channel.name]
        # Noise grows with the diameter, so that one sensitivity serves every kind of output.
        noise = rows.noise * (channel.domain.diameter(mean.shape[1]) / math.sqrt(2))
        noisy = mean + noise[:, None] * fresh_normals(*mean.shape)
        noisy += channel.field(noisy, rows)
        return channel.publish(noisy, channel.public_layout(*mean.shape))

    def describe(self) -> dict[str, Any]:
        settings = self._settings
        basis = "as the operator asserts" if settings.shards_averaged else "for any collusion"
        return {
            "protection": "shards",
            "dataset": settings.dataset,
            "epsilon": settings.epsilon,
            "delta": settings.delta,
            "shards": settings.shards,
            "sensitivity": self.sensitivity,
            "lifetime_precision": self._cap,
            "operator_asserted": settings.shards_averaged,
            "statement": f"All answers ever given are together ({settings.epsilon:g}, "
            f"{settings.delta:g})-private for each training record, {basis}.",
        }

    def adjust(self, policy: Policy) -> Policy:
        """The usual noise would spend the lifetime's precision on a handful of answers."""
        usual = Policy()
        if policy.min_noise != usual.min_noise:
            return policy
        least = min(THRIFTY_NOISE, math.sqrt(PLANS_SERVED * policy.plan / self._cap))
        least, most = max(least, usual.min_noise), policy.max_noise
        if most == usual.max_noise:
            most = max(most, NOISE_GROWTH * least)
        return msgspec.structs.replace(policy, min_noise=min(least, most), max_noise=most)


def _numbers(cells: np.ndarray) -> np.ndarray:
    """Cell by cell, so that one shard's null or text spoils no other shard's vote."""
    numbers = [cell if _is_number(cell) else math.nan for cell in cells.ravel().tolist()]
    return np.array(numbers, dtype=np.float64).reshape(cells.shape)


def _is_number(cell: Any) -> bool:
    return isinstance(cell, int | float) and abs(cell) < 1e300
