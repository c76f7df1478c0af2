"""Rows of JSON in, `predictions` out: V1 (KServe, TensorFlow Serving) and MLflow."""

import csv
import io
import re
from collections.abc import Mapping, Sequence
from typing import Any, Literal

import msgspec
import numpy as np
from msgspec import Raw

from ringfence.queries import Inputs
from ringfence_schemas.errors import InputError
from ringfence_services.sidecar.front import jsondata
from ringfence_services.sidecar.front.backend import Call, Outputs, Reply, Request
from ringfence_services.sidecar.front.errors import Rejection
from ringfence_services.sidecar.front.jsondata import Strict
from ringfence_services.sidecar.front.upstream import Response


class _Predict(Strict):
    instances: Raw = Raw()
    inputs: Raw = Raw()
    signature_name: Literal["", "serving_default"] | None = None  # others have other outputs


class _Split(Strict):
    data: Raw
    columns: list[str | int] | None = None
    index: Raw = Raw()


class _NoParameters(Strict):
    """A model's `params` can ask it for anything."""


class _Invocation(Strict):
    instances: Raw = Raw()
    inputs: Raw = Raw()
    dataframe_records: Raw = Raw()
    dataframe_split: _Split | None = None
    params: _NoParameters | None = None


class _Result(msgspec.Struct):
    predictions: Raw = Raw()
    outputs: Raw = Raw()  # TensorFlow Serving's answer to `inputs`


_PREDICT, _INVOCATION = msgspec.json.Decoder(_Predict), msgspec.json.Decoder(_Invocation)
_RESULT = msgspec.json.Decoder(_Result)
_NAMED = re.compile(rb"\[?\s*\{")
_NESTED = re.compile(rb"\[\s*\[[^\]]*,")  # rows of several values


class _PredictionsCall(Call):
    style = "instances"

    def take(self, given: Mapping[str, Raw]) -> None:
        """Read the one field of `given` that the request holds."""
        held = [name for name, data in given.items() if data]
        if len(held) != 1:
            raise InputError(f"the request needs exactly one of {', '.join(given)}")
        self.style, data = held[0], given[held[0]]
        if _NAMED.match(data):
            named = jsondata.loads(data)
            self.inputs, data = _by_name(named), Raw(jsondata.encode(named))
        else:
            self.inputs = np.atleast_1d(jsondata.read_array(data))
        self.payload = jsondata.encode({self.style: jsondata.as_written(data, self.request.body)})

    def read(self, response: Response, body: bytes) -> Outputs:
        result = jsondata.decode(body, _RESULT, raw=True)
        field = "predictions" if result.predictions else "outputs"
        data, name = result.predictions or result.outputs, self.backend.name_unnamed("predictions")
        if _NESTED.match(data) and self._kind(name) not in ("label", "passthrough"):
            self.backend.remember((self.request.path, self.style), (field, "array", ()))
            return {name: jsondata.read_array(data)}
        values = jsondata.loads(data)
        classes: tuple[str, ...] = ()
        if isinstance(values, dict):
            layout, columns = "columns", values
        elif isinstance(values[0], dict):
            layout, columns = "records", dict(jsondata.as_columns(values))
        else:
            layout, columns = "array", {name: values}
        if layout == "records" and self._has_a_column_a_class(columns):
            classes = self.backend.pin(self.request.path, columns)
            columns = {name: [[row.get(each) for each in classes] for row in values]}
        self.backend.remember((self.request.path, self.style), (field, layout, classes))
        wanted = self.backend.upstream_outputs or columns
        return {name: self._output(name, columns[name]) for name in wanted if name in columns}

    def write(self, outputs: Mapping[str, np.ndarray]) -> Reply:
        usual = "predictions", "array" if len(outputs) == 1 else "records", ()
        field, layout, classes = self.backend.forms.get((self.request.path, self.style), usual)
        names = self.backend.in_order(outputs)
        values: Any
        if classes:
            values = [dict(zip(classes, row, strict=True)) for row in outputs[names[0]].tolist()]
        elif layout == "array":
            values = jsondata.dumps(outputs[names[0]])
        elif layout == "columns":
            values = {name: jsondata.dumps(outputs[name]) for name in names}
        else:
            rows = zip(*(outputs[name].tolist() for name in names), strict=True)
            values = [dict(zip(names, row, strict=True)) for row in rows]
        return Reply(jsondata.encode({field: values}))

    def _has_a_column_a_class(self, columns: Mapping[str, list[Any]]) -> bool:
        declared = columns.keys() & self.backend.declared.keys()
        numbers = all(type(column[0]) is float for column in columns.values())
        return numbers and len(columns) > 1 and not declared

    def _kind(self, name: str) -> str:
        return spec.kind if (spec := self.backend.declared.get(name)) else ""

    def _output(self, name: str, values: list[Any]) -> np.ndarray:
        kind = self._kind(name)
        if kind == "passthrough":
            return np.fromiter(values, object)
        array = jsondata.as_array(values)
        # Bare labels keep their type, and so cannot pass for one probability a row.
        bare = kind == "label" or (not kind and array.size == len(array))
        return np.array(values) if bare and array.dtype.kind == "f" else array


class V1Call(_PredictionsCall):
    def __init__(self, request: Request) -> None:
        super().__init__(request)
        predict = jsondata.decode(request.body, _PREDICT, raw=True)
        self.take({"instances": predict.instances, "inputs": predict.inputs})


class MLflowCall(_PredictionsCall):
    def __init__(self, request: Request) -> None:
        super().__init__(request)
        media = request.headers.get("Content-Type", "").partition(";")[0].strip().lower()
        if media == "text/csv":
            self._take_csv(request.body)
            return
        if media not in ("", "application/json"):
            raise Rejection(415, f"Content-Type must be application/json or text/csv, not {media}")
        invocation = jsondata.decode(request.body, _INVOCATION, raw=True)
        split = invocation.dataframe_split
        self.take(
            {
                "dataframe_split": split.data if split else Raw(),
                "dataframe_records": invocation.dataframe_records,
                "instances": invocation.instances,
                "inputs": invocation.inputs,
            }
        )
        if split:
            if isinstance(self.inputs, Mapping):
                raise InputError("the data of dataframe_split must be rows of values")
            self.inputs = self._frame(self.inputs, split.columns)
            sent = _Split(jsondata.as_written(split.data, request.body), split.columns)
            self.payload = jsondata.encode({self.style: sent})

    def _take_csv(self, body: bytes) -> None:
        if sum(map(body.count, b",\r\n")) > jsondata.MAX_OBJECTS:
            raise Rejection(413, f"the CSV has over {jsondata.MAX_OBJECTS:,} cells")
        try:
            lines = io.StringIO(body.decode("utf-8-sig"), newline="")
            rows = list(filter(None, csv.reader(lines, strict=True)))
        except (UnicodeDecodeError, csv.Error) as error:
            raise InputError(f"bad CSV: {error}") from None
        if len(rows) < 2 or len(set(map(len, rows))) > 1 or b"\0" in body:
            raise InputError("bad CSV: it needs a header and text rows of the same length")
        self.inputs = self._frame(np.array(rows[1:], object), rows[0])
        text = io.StringIO()
        csv.writer(text, quoting=csv.QUOTE_ALL).writerows(rows)
        self.payload, self.payload_headers = (
            text.getvalue().encode(),
            [("Content-Type", "text/csv")],
        )

    def _frame(self, cells: np.ndarray, columns: Sequence[str | int] | None) -> Inputs:
        if columns is None:
            return cells
        if cells.ndim < 2 or cells.shape[1] != len(columns) or len(set(columns)) < len(columns):
            raise InputError("the columns must have different names, one for each value of a row")
        reference = self.backend.columns
        if not reference or tuple(columns) in (reference, tuple(range(len(columns)))):
            return cells
        return {str(name): cells[:, at] for at, name in enumerate(columns)}


def _by_name(named: Any) -> Inputs:
    columns = named if isinstance(named, dict) else jsondata.as_columns(named)
    if len(columns) > jsondata.MAX_COLUMNS:
        raise InputError(f"the request names more than {jsondata.MAX_COLUMNS} columns")
    if "b64" in columns:
        raise InputError("b64 inputs cannot be monitored; send numbers or text")
    return {name: np.atleast_1d(jsondata.as_array(values)) for name, values in columns.items()}
