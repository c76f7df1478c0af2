"""Which label stands for which column of scores."""

from typing import Any

import numpy as np

from ringfence.privacy.outputs import UpstreamFault

MOST_LEARNED = 10_000
_TRUTHS = {"False": "0", "false": "0", "True": "1", "true": "1"}
_MANY = 200  # labels, from which it pays to look up each distinct one once
_LEEWAY = 20  # labels that may contradict their scores; four that agree make up for one
_NEAR_TIE = 0.1


def two_sided(scores: np.ndarray) -> np.ndarray:
    """Give a lone positive-class probability its negative class."""
    return np.concatenate([1 - scores, scores], axis=-1) if scores.shape[-1] == 1 else scores


def spelling(label: Any) -> str:
    """One spelling for 1, 1.0, "1", b"1" and True, which servers and files mix up."""
    text = label.decode(errors="replace") if isinstance(label, bytes) else str(label)
    return _TRUTHS.get(text) or text.removesuffix(".0")


class Classes:
    """The declared classes or, failing that, the ones that the upstream has returned so far."""

    def __init__(self, output: str, declared: tuple[Any, ...], threshold: float = 0.5) -> None:
        self._output, self.declared = output, bool(declared)
        self._tilt = np.array([threshold - 0.5, 0.5 - threshold]) if threshold != 0.5 else 0
        self._doubt = 0.0
        self._name(list(declared))

    def _name(self, names: list[Any]) -> None:
        self.names = np.array(names, dtype=object)
        self.unnamed = np.array([name is None for name in names], dtype=bool)
        self._columns = {
            spelling(name): column for column, name in enumerate(names) if name is not None
        }
        self._surest = np.full(len(names), -1.0)  # the best score that each label has stood beside

    def columns(self, labels: np.ndarray) -> np.ndarray:
        """The column of each label, or -1."""
        if labels.size > _MANY and labels.dtype.kind in "iu":
            distinct, places = np.unique(labels, return_inverse=True)
            return self.columns(distinct.astype(object))[places]
        found = [self._columns.get(spelling(label), -1) for label in labels.ravel().tolist()]
        return np.array(found, dtype=np.intp).reshape(labels.shape)

    def admit(self, labels: np.ndarray) -> None:
        """Check bare labels, and learn the new ones."""
        new = labels[self.columns(labels) < 0].tolist()
        if not new:
            return
        if self.declared:
            raise UpstreamFault(f"output {self._output} holds a label that was not declared")
        names = {spelling(label): label for label in [*new, *self.names]}
        if len(names) > MOST_LEARNED or not all(map(_is_label, new)):
            raise UpstreamFault(
                f"output {self._output} does not look like a label; "
                "declare its classes as label:A|B|C, or declare it as value:LOW..HIGH"
            )
        self._name([names[name] for name in sorted(names)])  # one order on every replica

    def best(self, scores: np.ndarray, count: int) -> np.ndarray:
        """Each row's best `count` columns, best first."""
        scores = scores + self._tilt
        if count == 1:
            return scores.argmax(axis=1)[:, None]
        return np.argsort(-scores, axis=1, kind="stable")[:, :count]

    def pair(self, labels: np.ndarray, scores: np.ndarray) -> None:
        """Check labels that stand beside scores, and learn each column's.

        Some models' labels differ from their scores near a boundary. The surest row names a
        column, so that a flood of such rows cannot rename it.
        """
        count, width = labels.shape[1], scores.shape[1]
        if count > width or (self.declared and len(self.names) != width):
            raise UpstreamFault(f"the labels of output {self._output} do not match its scores")
        if len(self.names) != width:
            self._name([None] * width)
        rows = zip(scores, self.best(scores, count).tolist(), labels.tolist(), strict=True)
        fit = all(
            self._weigh(row, column, label)
            for row, columns, names in rows
            for column, label in zip(columns, names, strict=True)
        )
        if not fit or len(self._columns) < count:
            raise UpstreamFault(
                f"output {self._output} does not name the best score's class; check the order "
                f"of its classes, or declare its threshold=, or of={self._output}"
            )

    def _weigh(self, row: np.ndarray, column: int, label: Any) -> bool:
        """False once it is clear that the labels do not follow the scores."""
        holder, score = self._columns.get(spelling(label)), row[column]
        if holder is None and (self.declared or not _is_label(label)):
            return False
        if holder != column:
            rivals = [column] if holder is None else [column, holder]
            if self.declared or score <= self._surest[rivals].max():
                if score - (0 if holder is None else row[holder]) < _NEAR_TIE:
                    return True
                self._doubt = min(self._doubt + 1, 2 * _LEEWAY)
                return self._doubt < _LEEWAY
            for rival in rivals:
                if not self.unnamed[rival]:
                    del self._columns[spelling(self.names[rival])]
            self.unnamed[rivals], self._surest[rivals] = True, -1
            self.names[column], self.unnamed[column] = label, False
            self._columns[spelling(label)] = column
        self._surest[column] = max(self._surest[column], score)
        self._doubt = max(self._doubt - 0.25, 0)
        return True

    def like(self, columns: np.ndarray, raw: np.ndarray) -> np.ndarray:
        """The columns' labels, in the shape and type of the upstream's own."""
        labels = self.names[columns].reshape(raw.shape)
        if raw.dtype == bool:
            return np.vectorize(spelling)(labels) == "1"
        if raw.dtype.kind not in "OUS":
            return labels.astype(raw.dtype)
        if self.declared and isinstance(raw.flat[0], str):
            return labels.astype(str).astype(object)
        return labels


def _is_label(label: Any) -> bool:
    return isinstance(label, str | bytes | int) or (isinstance(label, float) and label.is_integer())
