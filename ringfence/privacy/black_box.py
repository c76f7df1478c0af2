"""The default protection, which asks nothing of the model and proves nothing about records."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from ringfence.privacy.channel import Channel, Outputs, Rows, flat
from ringfence.privacy.labels import two_sided
from ringfence.privacy.noise import fresh_normals
from ringfence.privacy.outputs import UpstreamFault
from ringfence_schemas.policy import Certified, Policy

REMOTE_CONFIDENCE = 0.85


class MisdeclaredOutput(UpstreamFault):
    """The numbers are sound, but not of the declared kind."""


class BlackBox:
    certified: Certified | None = None
    failures = 0

    def __init__(self, fade: float) -> None:
        self._fade = fade

    def accept(
        self, channels: Sequence[Channel], raw: Mapping[str, np.ndarray] | None, rows: int
    ) -> Outputs:
        if raw is None:
            raise UpstreamFault("the upstream failed")
        accepted = {}
        for channel in channels:
            given = {name: raw[name] for name in channel.outputs if name in raw}
            if given:
                _check(channel, given, rows)
                accepted.update(given)
        return accepted

    def release(self, channel: Channel, accepted: Outputs, rows: Rows) -> Outputs:
        clean = channel.clip(_by_row(channel, accepted[channel.name]))
        noisy = channel.shift_inward(clean, channel.field(clean, rows))
        if rows.remote is not None and channel.is_scores:
            weight = self._fade * rows.remote.reshape(-1, *[1] * (clean.ndim - 1))
            noisy += weight * (_top_class_only(noisy) - noisy)
        fresh = fresh_normals(len(clean), clean[0].size)
        noisy += (rows.noise[:, None] * fresh).reshape(clean.shape)
        return channel.publish(noisy, accepted)

    def describe(self) -> dict[str, Any]:
        return {
            "protection": "black-box",
            "epsilon": None,
            "statement": "No guarantee for training records. Knowledge and precision are capped.",
        }

    def adjust(self, policy: Policy) -> Policy:
        return policy


def _top_class_only(scores: np.ndarray) -> np.ndarray:
    """Scores that keep the prediction, and teach no more than a bare label does."""
    width = scores.shape[-1]
    top = scores > 0.5 if width == 1 else scores.argmax(axis=-1)[..., None] == np.arange(width)
    return np.where(top, REMOTE_CONFIDENCE, (1 - REMOTE_CONFIDENCE) / max(width - 1, 1))


def _by_row(channel: Channel, raw: np.ndarray) -> np.ndarray:
    return raw[:, None] if raw.ndim == 1 and channel.spec.kind != "label" else raw


def _check(channel: Channel, given: Outputs, rows: int) -> None:
    if channel.name not in given:
        raise UpstreamFault(f"the upstream did not return output {channel.name}")
    for name, array in given.items():
        if array.shape[:1] != (rows,) or not array.size:
            raise UpstreamFault(f"output {name} does not have one row for each of {rows} inputs")
    source = _by_row(channel, given[channel.name])
    if channel.spec.kind == "label":
        channel.labels[channel.name].admit(source)
        return
    if source.dtype.kind not in "fiu":
        raise UpstreamFault(f"output {channel.name} is not numeric; declare it as label")
    if channel.spec.kind != "probabilities" or not _few_and_sound(source):
        _check_numbers(channel, source)
    for name, array in given.items():
        if name in channel.labels and source[0].size == source.shape[-1]:
            channel.labels[name].pair(flat(array), two_sided(flat(channel.clip(source))))
        elif name in channel.labels or not (name == channel.name or _alike(array, source)):
            raise UpstreamFault(
                f"output {name} does not restate {channel.name}; "
                f"declare it as {name}={channel.outputs[name].kind}:of={name}"
            )


def _few_and_sound(scores: np.ndarray) -> bool:
    """For the usual one-row answer, Python's own loops beat numpy's. NaN shows in the sum."""
    if scores.ndim != 2 or scores.size > 64:
        return False
    least = 0.999 if scores.shape[1] > 1 else 0
    return all(least <= sum(row) <= 1.001 and min(row) >= 0 for row in scores.tolist())


def _check_numbers(channel: Channel, source: np.ndarray) -> None:
    # A masked class has a logit of minus infinity.
    telling = source.max(axis=-1) if channel.spec.kind == "logits" else source
    if not np.isfinite(telling).all():
        raise UpstreamFault(f"output {channel.name} holds NaN or an infinity")
    if complaint := channel.domain.complaint(source):
        raise MisdeclaredOutput(f"output {channel.name} {complaint}")


def _alike(logits: np.ndarray, scores: np.ndarray) -> bool:
    """Whether the best logit goes with a nearly best score, as it does under any temperature."""
    if logits.size != scores.size or logits.dtype.kind != "f":
        return False
    best = logits.reshape(scores.shape).argmax(axis=-1, keepdims=True)
    return bool((np.take_along_axis(scores, best, -1)[..., 0] > scores.max(axis=-1) - 0.25).all())
