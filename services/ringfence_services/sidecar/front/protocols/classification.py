"""Hugging Face-style text classification: Text Embeddings Inference, and pipelines."""

from collections.abc import Mapping
from typing import Annotated, Any, Literal

import msgspec
import numpy as np
from msgspec import UNSET, Meta, UnsetType

from ringfence.privacy.mechanism import UpstreamFault
from ringfence.queries import count_rows
from ringfence_schemas.errors import InputError
from ringfence_services.sidecar.front import jsondata
from ringfence_services.sidecar.front.backend import Call, Outputs, Reply, Request
from ringfence_services.sidecar.front.jsondata import Strict
from ringfence_services.sidecar.front.upstream import Response


class _Pair(Strict):
    text: str
    text_pair: str | None = None


class _Parameters(Strict):
    top_k: Annotated[int, Meta(ge=1)] | UnsetType | None = UNSET
    truncation: bool | None = None


class _Options(Strict):
    wait_for_model: bool = False
    use_cache: bool = False


_Text = str | _Pair | Annotated[list[str], Meta(min_length=1, max_length=2)]


class _Classify(Strict):
    inputs: str | _Pair | Annotated[list[_Text], Meta(min_length=1)]
    parameters: _Parameters | None = None
    options: _Options | None = None
    truncate: bool | None = None
    truncation_direction: Literal["Left", "Right", "left", "right"] | None = None
    raw_scores: bool | None = None


class _Score(msgspec.Struct):
    label: str
    score: float


_CLASSIFY = msgspec.json.Decoder(_Classify)
_SCORES = msgspec.json.Decoder(list[_Score | list[_Score]])


class ClassificationCall(Call):
    def __init__(self, request: Request) -> None:
        super().__init__(request)
        if self.backend.certified:
            raise InputError("a certified model is served over V1, V2 and MLflow only")
        asked = jsondata.decode(request.body, _CLASSIFY)
        if asked.raw_scores:
            raise InputError("raw_scores would reveal the model's scores, and is refused")
        self._pipeline = request.path != "/predict"
        given = asked.inputs
        # To Text Embeddings Inference, two strings are one pair and not a batch.
        is_pair = isinstance(given, list) and len(given) <= 2 and set(map(type, given)) == {str}
        self._batch = isinstance(given, list) and (self._pipeline or not is_pair)
        rows: Any = given if self._batch else [given]
        self.inputs = np.array([_text(row) for row in rows], object)
        parameters = asked.parameters or _Parameters()
        self._top = parameters.top_k or None
        every_class = _Parameters(None, parameters.truncation) if self._pipeline else None
        self.payload = jsondata.encode(
            _Classify(given, every_class, None, asked.truncate, asked.truncation_direction)
        )

    def read(self, response: Response, body: bytes) -> Outputs:
        sent: Any = jsondata.decode(body, _SCORES)
        nested = isinstance(sent[0], list)
        rows = sent if nested else [sent]
        if len(rows) != count_rows(self.inputs) or (len(rows[0]) < 2 and not self.backend.declared):
            raise UpstreamFault("the upstream must give a score for every class of every text")
        if not all(isinstance(each, _Score) for row in rows for each in row):
            raise ValueError("rows and scores are mixed")
        scores = []
        for row in rows:
            by_label = {each.label: each.score for each in row}
            labels = self.backend.pin(self.request.path, sorted(each.label for each in row))
            scores.append([by_label[label] for label in labels])
        self.backend.remember((self.request.path, self._batch), (nested, labels))
        return {self.backend.name_unnamed("scores"): np.array(scores)}

    def write(self, outputs: Mapping[str, np.ndarray]) -> Reply:
        nested, labels = self.backend.forms[self.request.path, self._batch]
        (scores,) = outputs.values()
        scored = (map(_Score, labels, row, strict=True) for row in scores.tolist())
        rows = [sorted(row, key=lambda each: -each.score)[: self._top] for row in scored]
        return Reply(jsondata.encode(rows if nested else rows[0]))


def _text(row: str | _Pair | list[str]) -> str:
    if isinstance(row, _Pair):
        return "\n".join(filter(None, (row.text, row.text_pair)))
    return row if isinstance(row, str) else "\n".join(row)
