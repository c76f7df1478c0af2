"""A private last layer with its certificate: what `certify` writes and the sidecar serves."""

import hashlib
from collections.abc import Sequence

import msgspec
import numpy as np

from ringfence.monitor.backbones import Backbone
from ringfence.privacy.certificate import Certificate
from ringfence.privacy.domains import softmax
from ringfence.privacy.feature_map import MOST_FEATURES, MOST_ROWS, FeatureMap
from ringfence.privacy.labels import Classes
from ringfence.privacy.regression import private_weights
from ringfence.queries import Inputs
from ringfence_schemas import codec
from ringfence_schemas.errors import InputError

VERSION = 1
DIRECTIONS = 0.03  # for each unit of nμ: noise then comes to about 4% of a class's margin
USUAL_CONFIDENCE = 0.85


class Head(msgspec.Struct, frozen=True, eq=False):
    """Nothing in it needs to be kept secret for the certificate to hold."""

    certificate: Certificate
    classes: tuple[str | int, ...]
    features: FeatureMap
    weights: np.ndarray  # W + N, features by classes
    sharpness: float = 1.0  # multiplies the logits, which regularisation leaves timid
    backbone: Backbone | None = None  # what the upstream must run

    @classmethod
    def fit(
        cls,
        train: tuple[Inputs, np.ndarray],
        reference: tuple[Inputs, np.ndarray | None],
        classes: Sequence[str | int],
        certificate: Certificate,
        backbone: Backbone | None = None,
    ) -> Head:
        """`train` is private, and all else is public. Inputs are what the upstream will return."""
        dimension = max(round(DIRECTIONS * certificate.rows * certificate.mu), len(classes) - 1)
        features = FeatureMap.fit(reference[0], min(dimension, MOST_FEATURES))
        known = Classes("label", tuple(classes))
        rows = features.apply(features.layout.prepare(train[0]))
        weights = private_weights(rows, known.columns(train[1]), len(classes), certificate)

        # From here on it is post-processing.
        logits = features.apply(features.layout.prepare(reference[0])[:MOST_ROWS]) @ weights
        confidence = USUAL_CONFIDENCE
        if reference[1] is not None:
            right = logits.argmax(axis=1) == known.columns(reference[1][:MOST_ROWS])
            confidence = (right.sum() + 1) / (len(right) + 2)
        sharpness = _sharpness(logits, confidence)
        return cls(certificate, tuple(classes), features, weights, sharpness, backbone)

    def logits(self, prepared: np.ndarray) -> np.ndarray:
        return self.sharpness * (self.features.apply(prepared) @ self.weights)

    def accuracy(self, inputs: Inputs, labels: np.ndarray) -> float:
        predicted = self.logits(self.features.layout.prepare(inputs)).argmax(axis=1)
        return float(np.mean(predicted == Classes("label", self.classes).columns(labels)))

    def to_bytes(self) -> bytes:
        body = codec.pack("head", VERSION, self)
        return codec.pack("head file", VERSION, (hashlib.sha256(body).digest(), body))

    @classmethod
    def from_bytes(cls, data: bytes) -> Head:
        """Raises `InputError` unless the file is whole and its certificate adds up."""
        digest, body = codec.unpack("head file", VERSION, data, tuple[bytes, bytes])
        if hashlib.sha256(body).digest() != digest:
            raise InputError("the head file has changed since it was certified")
        head = codec.unpack("head", VERSION, body, cls)
        head.certificate.check()
        return head


def _sharpness(logits: np.ndarray, confidence: float) -> float:
    """The factor, 1 or more, that brings the mean top probability closest to `confidence`."""
    factors = np.geomspace(1, 1_000, 50)
    misses = [abs(softmax(factor * logits).max(axis=1).mean() - confidence) for factor in factors]
    return float(factors[np.argmin(misses)])
