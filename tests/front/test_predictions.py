import json

import numpy as np
import pytest
import requests

from tests.front.callers import account, everything_in, post, rows
from tests.front.marked import CLASSES, SCORES, assert_unmarked

RECORDS = [{"age": 0.5, "town": "Oslo"}, {"town": "Bern", "age": None}]


def answer(response):
    assert response.status_code == 200, response.text
    assert_unmarked(everything_in(response))
    return response.json()


@pytest.mark.parametrize(
    ("path", "style", "field"),
    [
        ("/v1/models/plain:predict", "instances", "predictions"),
        ("/v1/models/plain/versions/3:predict", "instances", "predictions"),
        ("/v1/models/plain/labels/stable:predict", "inputs", "outputs"),
        ("/models/plain/invocations", "inputs", "predictions"),
    ],
)
def test_rows_of_numbers_and_their_repeat(sidecar, seen, path, style, field):
    body, caller = {style: rows(30).tolist()}, account()
    first = answer(post(sidecar.url + path, body, caller))
    assert list(first) == [field]
    assert np.allclose(np.median(first[field], axis=0), SCORES, atol=0.06)
    assert answer(post(sidecar.url + path, body, caller)) == first
    assert [each.target for each in seen] == [path.removeprefix("/models/plain")]


def test_named_outputs_in_rows_and_in_columns(sidecar):
    url = f"{sidecar.url}/v1/models/kinds:predict"
    for row in answer(post(url, {"instances": (rows(100) * 4).tolist()}))["predictions"]:
        assert list(row) == ["label", "scores", "ticket"]
        assert row["label"] == CLASSES[np.argmax(row["scores"])]
        assert row["ticket"] == {"a": [1]}
    columns = answer(post(url, {"inputs": {"x": rows(2).tolist()}}))["outputs"]
    assert np.shape(columns["scores"]) == (2, 3)


def test_bare_labels_stay_integers(sidecar):
    labels = answer(post(f"{sidecar.url}/v1/models/label:predict", {"instances": rows(9).tolist()}))
    assert set(map(type, labels["predictions"])) == {int}


def test_a_frame_with_a_column_a_class(sidecar):
    body = {"instances": RECORDS}
    for row in answer(post(f"{sidecar.url}/v1/models/frame:predict", body))["predictions"]:
        assert list(row) == CLASSES
        assert sum(row.values()) == pytest.approx(1)


@pytest.mark.parametrize(
    "body",
    [
        {"dataframe_records": RECORDS},
        {"dataframe_split": {"columns": ["town", "age"], "data": [["Oslo", 1], ["Rome", None]]}},
        {"instances": RECORDS},
        {"inputs": {"age": [1, 2], "town": ["Oslo", "Bern"]}},
        b'\xef\xbb\xbftown,age\r\nOslo,1\r\n\r\n"Ro,me",\r\n',
    ],
)
def test_mlflows_input_forms(sidecar, seen, body):
    media = "text/csv" if isinstance(body, bytes) else "application/json; charset=utf-8"
    response = post(f"{sidecar.url}/models/frame/invocations", body, {"Content-Type": media})
    assert np.shape(answer(response)["predictions"]) == (2, 3)
    assert isinstance(body, bytes) or json.loads(seen[0].body) == body


def test_a_repeated_key_reaches_the_model_once(sidecar, seen):
    body = b'{"dataframe_records": [{"age": 777, "town": "Oslo", "age": 1}]}'
    answer(post(f"{sidecar.url}/models/frame/invocations", body))
    assert b"777" not in seen[0].body


@pytest.mark.parametrize(
    ("body", "cause"),
    [
        ({"instances": RECORDS, "inputs": [[1, "Oslo"]]}, "exactly one"),
        ({"dataframe_records": [{"age": 1, "town": "Oslo", "extra": 1}]}, "extra"),
        ({"dataframe_records": [{"age": 1, "town": "Oslo"}, 3]}, "mix"),
        ({"dataframe_split": {"columns": ["age", "age"], "data": [[1, 2]]}}, "different names"),
        ({"dataframe_split": {"columns": ["age"], "data": [[1, "Oslo"]]}}, "one for each"),
        ({"inputs": {"age": [1, 2], "town": ["Oslo"]}}, "different numbers of rows"),
        ({"instances": [{"b64": "AAAA"}]}, "b64"),
        ({"instances": []}, "expected 2 values"),
        (b"age,town\n1,Oslo,3\n", "CSV"),
    ],
)
def test_mlflow_errors_have_mlflows_form(sidecar, seen, body, cause):
    media = "text/csv" if isinstance(body, bytes) else "application/json"
    response = post(f"{sidecar.url}/models/frame/invocations", body, {"Content-Type": media})
    assert (response.status_code, response.json()["error_code"], seen) == (400, "BAD_REQUEST", [])
    assert cause in response.json()["message"]


def test_several_models_need_a_name(sidecar):
    response = post(f"{sidecar.url}/invocations", {"inputs": rows(1).tolist()})
    assert response.status_code == 404
    assert "/models/NAME/invocations" in response.json()["message"]
    assert "plain" in requests.get(f"{sidecar.url}/v1/models").json()["models"]
    assert requests.get(f"{sidecar.url}/v1/models/plain").json()["ready"]
