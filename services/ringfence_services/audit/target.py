"""An endpoint under audit and its undefended twin, as oracles over the same classes."""

import secrets
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager
from dataclasses import dataclass

import numpy as np
from scipy.special import expit, softmax

from ringfence_schemas.errors import InputError
from ringfence_services.audit.endpoint import Endpoint, is_labels
from ringfence_services.audit.ring import Oracle, Ring
from ringfence_services.audit.settings import EndpointSettings
from ringfence_services.audit.tensors import Signature

MISMATCH = "the two URLs give different classes: name an output that both have with --output-name"


class Classes:
    """Reads any kind of answer as scores, going by what the undefended model's look like."""

    def __init__(self, truth: np.ndarray) -> None:
        self._labels = np.array([str(place) for place in range(max(truth.shape[1], 2))])
        self._logits = False
        self._value: tuple[float, float] | None = None
        self._named = is_labels(truth)
        if self._named:
            self._labels = np.unique(truth).astype(str)
            return
        truth = truth.astype(np.float64)
        self._logits = bool(truth.min() < 0 or truth.max() > 1)
        if self._logits and truth.shape[1] == 1:  # its classes are above and below the median
            self._value = float(np.median(truth)), float(truth.std()) or 1.0

    def scores(self, answers: np.ndarray) -> np.ndarray:
        if is_labels(answers):
            scores = (answers.astype(str) == self._labels).astype(np.float64)
            if not (self._named or scores.any(axis=1).all()):
                raise InputError(MISMATCH)
        else:
            scores = self._from_numbers(np.nan_to_num(answers.astype(np.float64)))
        scores[~scores.any(axis=1)] = 1  # a class that no test row has
        return scores / scores.sum(axis=1, keepdims=True)

    def places_of(self, labels: np.ndarray) -> np.ndarray:
        """The column of each label in `scores`. Unless the model names them, they are in order."""
        names, places = np.unique(labels.astype(str), return_inverse=True)
        known = self._labels.tolist()
        if set(names) <= set(known):
            return np.array([known.index(name) for name in names])[places]
        if self._named or len(names) != len(known):
            raise InputError(
                f"cannot match the files' {len(names)} labels to the model's {len(known)} classes; "
                "label each record with the number of its column, from 0"
            )
        try:
            return names.astype(float).argsort().argsort()[places]
        except ValueError:
            return places

    def _from_numbers(self, numbers: np.ndarray) -> np.ndarray:
        if numbers.shape[1] == 1:
            if self._value:
                numbers = expit((numbers - self._value[0]) / self._value[1])
            numbers = np.hstack([1 - numbers, numbers])
        elif self._logits:
            numbers = softmax(numbers, axis=1)
        if numbers.shape[1] != len(self._labels):
            places = [str(place) for place in range(numbers.shape[1])]
            if not set(self._labels) <= set(places):
                raise InputError(MISMATCH)
            numbers = numbers[:, self._labels.astype(int)]
        return numbers.clip(0, None)


@dataclass(frozen=True)
class Target:
    endpoint: Endpoint
    truth: Endpoint
    prefix: str  # of every account's name; new for each audit, so that none has spent before

    def true_answers(self, rows: np.ndarray) -> np.ndarray:
        places, answers = Ring(self.truth.infer, [self.prefix], len(rows)).ask(rows)
        if len(places) < len(rows):
            raise InputError(
                f"--truth-url must answer every row, but {self.truth.url} answered "
                + self.truth.complaint
            )
        return answers


def oracle_of(endpoint: Endpoint, classes: Classes) -> Oracle:
    def oracle(account: str, rows: np.ndarray) -> np.ndarray | None:
        answers = endpoint.infer(account, rows)
        return None if answers is None else classes.scores(answers)

    return oracle


def new_prefix() -> str:
    return f"audit-{secrets.token_hex(3)}"


def headers_of(settings: EndpointSettings) -> dict[str, str]:
    headers = {}
    for header in settings.header:
        name, colon, value = header.partition(":")
        if not colon:
            raise InputError("--header: expected 'Name: value'")
        headers[name.strip()] = value.strip()
    return headers


@contextmanager
def open_target(
    url: str, truth_url: str, settings: EndpointSettings, row: np.ndarray, columns: Sequence[str]
) -> Iterator[Target]:
    """Both routes, once each has been tried with `row`, a batch of one."""
    caller, output = settings.account_header, settings.output_name
    prefix, headers = new_prefix(), headers_of(settings)
    with (
        closing(Endpoint(url, account_header=caller, headers=headers, output=output)) as endpoint,
        closing(Endpoint(truth_url, account_header=caller, output=output)) as truth,
    ):
        declared = truth.declared_inputs(prefix) or endpoint.declared_inputs(prefix)
        endpoint.signature = truth.signature = Signature(declared, columns, settings.input_name)
        truth.check(prefix, row, seek_scores=endpoint.check(prefix, row))
        if truth.noisy and truth_url != url:
            raise InputError("--truth-url must be undefended, but Ringfence answers it")
        yield Target(endpoint, truth, prefix)
