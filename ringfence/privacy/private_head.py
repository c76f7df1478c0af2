"""Serves a certified last layer over the public features that the upstream returns."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from typing import Any

import msgspec
import numpy as np

from ringfence.privacy.channel import Channel, Outputs, Rows
from ringfence.privacy.domains import softmax
from ringfence.privacy.head import Head
from ringfence.privacy.noise import fresh_normals
from ringfence.privacy.outputs import OutputSpec, sources_of
from ringfence.privacy.settings import MechanismSettings
from ringfence_schemas.errors import InputError
from ringfence_schemas.policy import Certified, Policy

LOGITS_PER_UNIT = 4.0  # between two close classes, 0.04 of logit is 0.01 of probability


class PrivateHead:
    def __init__(self, settings: MechanismSettings, file: bytes | None) -> None:
        if file is None:
            raise InputError("head needs --head, the file that `ringfence certify` wrote")
        self._head = Head.from_bytes(file)
        certificate = self._head.certificate
        total = certificate.total_epsilon
        if settings.epsilon and (total > settings.epsilon or certificate.delta > settings.delta):
            raise InputError(
                f"the head's data set has spent ε = {total:.3g} at δ = {certificate.delta:g}, "
                "which is more than --epsilon and --delta allow"
            )
        self.certified = Certified("head", certificate.dataset)
        self.failures = 0

    def complete(self, outputs: Mapping[str, OutputSpec]) -> dict[str, OutputSpec]:
        """The declared outputs, with the head's classes."""
        outputs, classes = (
            outputs or {"probabilities": OutputSpec("probabilities")},
            self._head.classes,
        )
        scores = all(s.kind in ("probabilities", "logits", "label") for s in outputs.values())
        if not scores or len(set(sources_of(outputs).values())) > 1:
            raise InputError("a head gives one set of probabilities, with its logits and label")
        if any(spec.classes not in ((), classes) for spec in outputs.values()):
            raise InputError("the declared classes are not the head's; leave them out")
        return {n: msgspec.structs.replace(spec, classes=classes) for n, spec in outputs.items()}

    def accept(
        self, channels: Sequence[Channel], raw: Mapping[str, np.ndarray] | None, rows: int
    ) -> Outputs:
        """The features are in the upstream's only output, or in the one with the scores' name."""
        name, raw = channels[0].name, raw or {}
        features = next(iter(raw.values())) if len(raw) == 1 else raw.get(name)
        if features is not None and features.shape[:1] == (rows,):
            with suppress(InputError):
                return {name: self._head.features.layout.prepare(features)}
        self.failures += rows
        return {name: np.empty((rows, 0))}

    def release(self, channel: Channel, accepted: Outputs, rows: Rows) -> Outputs:
        features, head, noise = accepted[channel.name], self._head, rows.noise
        logits = (
            head.logits(features) if features.size else np.zeros((len(noise), len(head.classes)))
        )
        shift = noise[:, None] * fresh_normals(*logits.shape)
        shift += channel.field(logits, rows)
        noisy = softmax(logits + LOGITS_PER_UNIT * shift)
        return channel.publish(noisy, channel.public_layout(*logits.shape))

    def describe(self) -> dict[str, Any]:
        head, certificate = self._head, self._head.certificate
        return {
            "protection": "head",
            **certificate.summary(),
            "classes": list(head.classes),
            "backbone": msgspec.to_builtins(head.backbone),
            "statement": f"Any number of answers from this head and the data set's earlier ones "
            f"are together ({certificate.total_epsilon:.3g}, {certificate.delta:g})-private "
            "for each training record, for any collusion.",
        }

    def adjust(self, policy: Policy) -> Policy:
        return policy
