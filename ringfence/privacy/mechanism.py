"""answer = postprocess(clip(scores) + field(x) + σz), for every output of one model."""

import math
from collections.abc import Mapping
from contextlib import suppress
from typing import TYPE_CHECKING, Any

import numpy as np

from ringfence.keys import Key
from ringfence.privacy.black_box import BlackBox, MisdeclaredOutput
from ringfence.privacy.channel import Channel, Outputs, Rows, flat
from ringfence.privacy.field import Field, remoteness
from ringfence.privacy.outputs import OutputSpec, UpstreamFault, sources_of
from ringfence.privacy.private_head import PrivateHead
from ringfence.privacy.settings import MechanismSettings
from ringfence.privacy.shards import Shards
from ringfence_schemas.errors import InputError
from ringfence_schemas.policy import Certified, Policy

if TYPE_CHECKING:
    from ringfence.monitor.space import Space

__all__ = ["Mechanism", "MechanismSettings", "UpstreamFault"]

_LONE = "probabilities"


class Mechanism:
    """Not thread-safe. It keeps no account of spending: the caller charges each row first."""

    def __init__(
        self,
        outputs: Mapping[str, OutputSpec],
        space: Space,
        key: Key,
        settings: MechanismSettings,
        model: str,
        *,
        head: bytes | None = None,
    ) -> None:
        self._unit, self._key, self._settings, self._model = space.unit, key, settings, model
        chosen = settings.chosen(head is not None)
        self._undeclared = not outputs and chosen == "black-box"
        if self._undeclared:
            outputs = {_LONE: OutputSpec("probabilities")}
        self._relayed = [name for name, spec in outputs.items() if spec.kind == "passthrough"]
        outputs = {name: spec for name, spec in outputs.items() if name not in self._relayed}
        if self._relayed and chosen != "black-box":
            raise InputError(f"{chosen} allows no passthrough output, which would void its ε")
        self._protection: BlackBox | Shards | PrivateHead
        if chosen == "head":
            self._protection = PrivateHead(settings, head)
            self._channels = self._open(self._protection.complete(outputs))
        elif chosen == "shards":
            self._channels = self._open(outputs)
            self._protection = Shards(settings, self._channels)
        else:
            self._channels = self._open(outputs)
            self._protection = BlackBox(settings.off_support_fade)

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
        if self._undeclared and raw is not None:
            return self._accept_undeclared(raw, rows) if raw else {}  # generated text has none
        accepted = self._protection.accept(self._channels, raw, rows)
        if self._channels and not accepted:
            wanted = ", ".join(channel.name for channel in self._channels)
            raise UpstreamFault(f"the upstream returned none of the declared outputs ({wanted})")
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
        rows = Rows(coords, remoteness(strangeness), noise)
        if self._undeclared:
            release, channel = self._protection.release, self._channels[0]
            return {
                name: release(channel, {_LONE: array}, rows)[_LONE]
                for name, array in accepted.items()
            }
        released = {name: accepted[name] for name in self._relayed if name in accepted}
        channels = [channel for channel in self._channels if channel.name in accepted]
        if len(channels) > 1:  # together they get the precision that the row was charged
            rows = rows._replace(noise=noise * math.sqrt(len(channels)))
        for channel in channels:
            released |= self._protection.release(channel, accepted, rows)
        return released

    def flips(self, accepted: Outputs, released: Outputs) -> np.ndarray:
        """Whether each row's predicted class changed. A certified protection does not tell."""
        flipped = np.zeros(len(next(iter(accepted.values()), ())), dtype=bool)
        kinds = {c.name: c.spec.kind for c in self._channels if c.is_scores and not self.certified}
        for name, raw in accepted.items():
            if kind := kinds.get(_LONE if self._undeclared else name):
                changed = _prediction(kind, raw) != _prediction(kind, released[name])
                flipped |= flat(changed).any(axis=1)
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

    def _accept_undeclared(self, raw: Mapping[str, np.ndarray], rows: int) -> Outputs:
        """Protocols give a model's lone output different names, so any name will do."""
        name, array = next(iter(raw.items()))
        if len(raw) == 1 and array.dtype.kind == "f":
            with suppress(MisdeclaredOutput):
                self._protection.accept(self._channels, {_LONE: array}, rows)
                return {name: array}
        raise UpstreamFault(
            f"the model's outputs ({', '.join(raw)}) are not one set of probabilities; "
            f"declare each as in --output {name}=KIND, where KIND is probabilities, logits, "
            "label, value:LOW..HIGH, embedding or passthrough"
        )


def _prediction(kind: str, output: np.ndarray) -> np.ndarray:
    if kind == "label":
        return output
    if output.ndim == 1 or output.shape[-1] == 1:
        return output > (0 if kind == "logits" else 0.5)
    return output.argmax(axis=-1)
