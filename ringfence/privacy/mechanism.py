"""answer = postprocess(clip(scores) + field(x) + σz), for every output of one model."""

import math
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

import numpy as np

from ringfence.keys import Key
from ringfence.privacy.black_box import BlackBox
from ringfence.privacy.channel import Channel, Outputs, flat
from ringfence.privacy.field import Field
from ringfence.privacy.outputs import OutputSpec, UpstreamFault, sources_of
from ringfence.privacy.private_head import PrivateHead
from ringfence.privacy.settings import MechanismSettings
from ringfence.privacy.shards import Shards
from ringfence_schemas.errors import InputError
from ringfence_schemas.policy import Certified, Policy

if TYPE_CHECKING:
    from ringfence.monitor.space import Space

__all__ = ["Mechanism", "MechanismSettings", "UpstreamFault"]


class Mechanism:
    """Not thread-safe. It keeps no account of spending: the caller charges each row first."""

    def __init__(
        self,
        outputs: Mapping[str, OutputSpec],
        space: "Space",
        key: Key,
        settings: MechanismSettings,
        model: str,
        *,
        head: bytes | None = None,
    ) -> None:
        self._unit, self._key, self._settings, self._model = space.unit, key, settings, model
        self._declared = bool(outputs)
        self._relayed = [name for name, spec in outputs.items() if spec.kind == "passthrough"]
        outputs = {name: spec for name, spec in outputs.items() if name not in self._relayed}
        chosen = settings.chosen(head is not None)
        if self._relayed and chosen != "black-box":
            raise InputError(f"{chosen} allows no passthrough output, which would void its ε")
        self._protection: BlackBox | Shards | PrivateHead
        if chosen == "head":
            self._protection = PrivateHead(settings, head)
            self._channels = self._open(self._protection.complete(outputs))
        else:
            self._channels = self._open(outputs)
            self._protection = (
                Shards(settings, self._channels) if chosen == "shards" else BlackBox()
            )

    @property
    def certified(self) -> Certified | None:
        return self._protection.certified

    @property
    def failures(self) -> int:
        """Rows for which a certified protection has used the fixed vector."""
        return self._protection.failures

    def describe(self) -> dict[str, Any]:
        return self._protection.describe()

    def adjust(self, policy: Policy) -> Policy:
        return self._protection.adjust(policy)

    def accept(self, raw: Mapping[str, np.ndarray] | None, rows: int) -> Outputs:
        """Check one response of the upstream (None if it failed) and keep the declared outputs."""
        channels = self._channels or self._assume_probabilities(raw or {})
        accepted = self._protection.accept(channels, raw, rows)
        if channels and not accepted:
            wanted = ", ".join(channel.name for channel in channels)
            raise UpstreamFault(f"the upstream returned none of the declared outputs ({wanted})")
        self._channels = channels
        for name in self._relayed:
            if raw and name in raw:
                if raw[name].shape[:1] != (rows,):
                    raise UpstreamFault(f"output {name} does not have one row for each input")
                accepted[name] = raw[name]
        return accepted

    def release(
        self, accepted: Outputs, coords: np.ndarray, strangeness: np.ndarray, noise: np.ndarray
    ) -> Outputs:
        """The answers for accepted rows, which may be joined from many requests."""
        released = {name: accepted[name] for name in self._relayed if name in accepted}
        channels = [channel for channel in self._channels if channel.name in accepted]
        if len(channels) > 1:  # together they get the precision that the row was charged
            noise = noise * math.sqrt(len(channels))
        for channel in channels:
            released |= self._protection.release(channel, accepted, coords, strangeness, noise)
        return released

    def flips(self, accepted: Outputs, released: Outputs) -> np.ndarray:
        """Whether each row's predicted class changed. A certified protection does not tell."""
        flipped = np.zeros(len(next(iter(accepted.values()), ())), dtype=bool)
        for channel in self._channels:
            if channel.is_scores and channel.name in accepted and not self.certified:
                before = _prediction(channel.spec, accepted[channel.name])
                after = _prediction(channel.spec, released[channel.name])
                flipped |= flat(before != after).any(axis=1)
        return flipped

    def _open(self, outputs: Mapping[str, OutputSpec]) -> list[Channel]:
        sources, settings = sources_of(outputs), self._settings
        return [
            Channel(
                source,
                {name: spec for name, spec in outputs.items() if sources[name] == source},
                Field(
                    self._key,
                    f"{self._model}/{index}",
                    self._unit,
                    settings.field,
                    settings.off_support_field,
                ),
                settings.grid,
            )
            for index, source in enumerate(sorted(set(sources.values())))
        ]

    def _assume_probabilities(self, raw: Mapping[str, np.ndarray]) -> list[Channel]:
        if self._declared or not raw:  # generated text has no outputs
            return []
        name, array = next(iter(raw.items()))
        channels = self._open({name: OutputSpec("probabilities")})
        numbers = array.dtype.kind == "f" and array.ndim and array.size
        if len(raw) > 1 or not numbers or channels[0].domain.complaint(flat(array)):
            raise UpstreamFault(
                f"the model's outputs ({', '.join(raw)}) are not one set of probabilities; "
                f"declare each as in --output {name}=KIND, where KIND is probabilities, logits, "
                "label, value:LOW..HIGH, embedding or passthrough"
            )
        return channels


def _prediction(spec: OutputSpec, output: np.ndarray) -> np.ndarray:
    if spec.kind == "label":
        return output
    if output.ndim == 1 or output.shape[-1] == 1:
        return output > (0 if spec.kind == "logits" else 0.5)
    return output.argmax(axis=-1)
