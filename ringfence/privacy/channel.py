"""One independent output with those that restate it: clean numbers in, published outputs out."""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from ringfence.privacy.domains import Ball, Scores, domain_of
from ringfence.privacy.field import Field
from ringfence.privacy.labels import Classes, two_sided
from ringfence.privacy.outputs import OutputSpec

Outputs = dict[str, np.ndarray]


class Rows(NamedTuple):
    """What is public about the rows that are being answered."""

    coords: np.ndarray
    remote: np.ndarray | None  # from `remoteness`
    noise: np.ndarray


def flat(array: np.ndarray) -> np.ndarray:
    return array.reshape(len(array), -1)


class Channel:
    def __init__(
        self, name: str, outputs: Mapping[str, OutputSpec], field: Field, grid: float
    ) -> None:
        """`outputs` holds `name` and the outputs that restate it."""
        self.name, self.outputs, self.spec = name, outputs, outputs[name]
        self.domain = domain_of(self.spec, grid)
        self.declared_classes = next((s.classes for s in outputs.values() if s.classes), ())
        self.labels = {
            label: Classes(label, spec.classes or self.declared_classes, spec.threshold)
            for label, spec in outputs.items()
            if spec.kind == "label"
        }
        self.is_scores = isinstance(self.domain, Scores)
        self._field, self._grid = field, grid

    def clip(self, raw: np.ndarray) -> np.ndarray:
        """Adds a last axis of classes to bare labels, where an unknown one has no vote."""
        if self.spec.kind != "label":
            return self.domain.clip(raw.astype(np.float64, copy=False))
        classes = self.labels[self.name]
        return (classes.columns(raw)[..., None] == np.arange(len(classes.names))).astype(np.float64)

    def field(self, clean: np.ndarray, rows: Rows) -> np.ndarray:
        """The keyed shift. It reads only the shape of `clean`."""
        centred = self.is_scores and clean.shape[-1] > 1
        shift = self._field.at(rows.coords, rows.remote, clean[0].size, centred=centred)
        return shift.reshape(clean.shape)

    def shift_inward(self, clean: np.ndarray, shift: np.ndarray) -> np.ndarray:
        """Turn back a shift that leaves the range, which projection would only undo."""
        moved = clean + shift
        if isinstance(self.domain, Ball):
            return moved
        return np.where(np.abs(moved - 0.5) > 0.5, clean - shift, moved)

    def public_layout(self, rows: int, width: int) -> Outputs:
        """Shapes and types for `publish` that owe nothing to the upstream's response."""
        layout: Outputs = {name: np.empty((rows, width)) for name in self.outputs}
        for name, classes in self.labels.items():
            layout[name] = np.empty(rows, np.int64 if isinstance(classes.names[0], int) else object)
        return layout

    def publish(self, noisy: np.ndarray, like: Mapping[str, np.ndarray]) -> Outputs:
        """Compute every output from `noisy`, in the shapes and types of `like`."""
        if self.spec.kind == "label":
            return {self.name: self.labels[self.name].like(noisy.argmax(axis=-1), like[self.name])}
        labels = {name: classes for name, classes in self.labels.items() if name in like}
        for name, classes in labels.items():
            if classes.unnamed.any():
                noisy = self._behind_named(noisy, classes.unnamed, like[name][0:1].size)
        published = self.domain.publish(noisy)
        released = {}
        for name, spec in self.outputs.items():
            if name in labels:
                scores = np.where(labels[name].unnamed, -1, two_sided(flat(published)))
                count = like[name][0:1].size
                if count > 1:  # most scores are rounded to zero, and tie
                    scores += 1e-9 * two_sided(flat(noisy))
                released[name] = labels[name].like(labels[name].best(scores, count), like[name])
            elif name in like:
                released[name] = self._numbers(published, spec, like[name])
        return released

    def _numbers(self, published: np.ndarray, spec: OutputSpec, like: np.ndarray) -> np.ndarray:
        if isinstance(self.domain, Scores):
            if spec.kind == "logits":
                published = self.domain.as_logits(published)
        elif like.dtype.kind in "iu":
            limits = np.iinfo(like.dtype)
            published = np.rint(published).clip(limits.min, limits.max).astype(like.dtype)
        return published.reshape(like.shape)

    def _behind_named(self, noisy: np.ndarray, unnamed: np.ndarray, count: int) -> np.ndarray:
        """A class cannot win until its label is known."""
        margin = 3 * self._grid
        if noisy.shape[-1] == 1:
            return noisy.clip(0.5 + margin, None) if unnamed[0] else noisy.clip(None, 0.5 - margin)
        last_winner = np.sort(noisy[..., ~unnamed])[..., -count:][..., :1]
        return np.where(unnamed, np.minimum(noisy, last_winner - margin), noisy)
