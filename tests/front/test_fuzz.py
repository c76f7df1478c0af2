"""Seeded fuzzing of the parsers that we wrote."""

import json
import random

import numpy as np
import pytest
import requests

from ringfence_schemas.errors import InputError
from ringfence_services.sidecar.front import jsondata
from ringfence_services.sidecar.front.protocols import tensors, v2_wire
from tests.front.callers import infer_body, rows
from tests.front.marked import assert_unmarked

ODD = [
    *(None, True, -1, 0, 2**64, 1e308, float("nan"), "", "é", "\ud800", "1", "BYTES", "FP16"),
    *(
        "UINT64",
        "BOOL",
        [],
        {},
        [[]],
        [None],
        [[1], [1, 2]],
        ["a", 1],
        {"a": {}},
        [{}],
        [{"a": []}],
    ),
]
ROWS = rows(2).tolist()
TALK = [
    {"role": "system", "content": "a"},
    {"role": "user", "content": [{"type": "text", "text": "b"}]},
]
SEEDS = [
    ("/v2/models/kinds/infer", infer_body(ROWS, shape=[2, 4]) | {"outputs": [{"name": "label"}]}),
    ("/v2/models/plain/infer", infer_body(shape=[2, 4], datatype="INT64", data=[[1, 0, 1, 0]] * 2)),
    ("/v2/models/text/infer", infer_body(shape=[1], datatype="BYTES", data=["a cat"])),
    ("/v1/models/plain:predict", {"instances": ROWS}),
    ("/v1/models/text:predict", {"inputs": {"text": ["a cat"]}}),
    ("/models/frame/invocations", {"dataframe_records": [{"age": 1, "town": "Oslo"}]}),
    (
        "/models/frame/invocations",
        {"dataframe_split": {"columns": ["town", "age"], "data": [["a", 1]]}},
    ),
    ("/models/text/predict", {"inputs": [["a cat"], ["a", "dog"]], "parameters": {"top_k": 2}}),
    ("/v1/embeddings", {"model": "org/embedder", "input": ["a cat"], "dimensions": 2}),
    ("/v1/chat/completions", {"model": "writer", "messages": TALK, "n": 1, "stream": False}),
]


def with_one_change(value, chance):
    if not (isinstance(value, list | dict) and value) or chance.random() < 0.12:
        return chance.choice(ODD)
    changed = value.copy()
    key = chance.choice(list(value) if isinstance(value, dict) else range(len(value)))
    if chance.random() < 0.1:
        del changed[key]
    else:
        changed[key] = with_one_change(value[key], chance)
    return changed


def with_one_edit(text, chance, alphabet):
    at = chance.randrange(len(text))
    added = bytes(chance.choices(alphabet, k=chance.randrange(3)))
    return text[:at] + added + text[at + chance.randrange(3) :]


def test_no_request_breaks_the_sidecar(sidecar):
    chance, statuses = random.Random(0), set()
    with requests.Session() as session:
        session.trust_env = False
        for number in range(2000):
            path, seed = chance.choice(SEEDS)
            if number % 4:
                body = json.dumps(with_one_change(seed, chance)).encode()
            else:
                body = with_one_edit(json.dumps(seed).encode(), chance, b'[]{},:"\\0-e.\xff')
            headers = {"X-Account-Id": f"fuzz-{number}"}
            response = session.post(sidecar.url + path, body, headers=headers)
            assert response.status_code != 500, body
            assert response.json()
            if "completions" not in path:  # whose ids are random digits
                assert_unmarked(response.content)
            statuses.add(response.status_code)
    assert {200, 400} <= statuses


@pytest.mark.parametrize("piece", [1, 4, 9, 1000])
def test_an_array_is_read_as_numpy_reads_it_or_not_at_all(monkeypatch, piece):
    monkeypatch.setattr(jsondata, "_PIECE", piece)
    chance, read = random.Random(1), 0
    for _ in range(20_000):
        shape = [chance.randint(1, 3) for _ in range(chance.randint(1, 4))]
        text = json.dumps(np.arange(np.prod(shape)).reshape(shape).tolist()).encode()
        for _ in range(chance.randrange(3)):
            text = with_one_edit(text or b"1", chance, b"[],,[]1 ")
        try:
            expected = np.array(json.loads(text), float)
        except ValueError:
            expected = None
        try:
            found = jsondata.read_array(text)
        except InputError:
            assert expected is None, text
        else:
            assert np.array_equal(found, expected), text
            read += 1
    assert 7000 < read < 15_000


def test_cutting_out_a_long_array_changes_nothing(monkeypatch):
    def read(body):
        try:
            return [array.tolist() for array in v2_wire.read_request(body, "")[1]]
        except InputError:
            return None

    chance, array = random.Random(3), rows(100)
    seeds = [
        json.dumps(infer_body(array, **data)).encode() for data in ({}, {"data": array.tolist()})
    ]
    assert all(jsondata.cut_numbers(seed, b'"data"')[1] for seed in seeds)
    bodies = []
    for seed in chance.choices(seeds, k=1500):
        start, end = (with_one_edit(part, chance, b'[]{},:" 1') for part in (seed[:90], seed[-12:]))
        bodies.append(chance.choice([start + seed[90:], seed[:-12] + end]))
    found = list(map(read, bodies))
    monkeypatch.setattr(jsondata, "cut_numbers", lambda body, key: (body, None))
    assert found == list(map(read, bodies))
    assert 100 < found.count(None) < 1400


def test_binary_strings_survive_a_round_trip_or_are_refused():
    chance, refused = random.Random(2), 0
    whole = tensors.to_bytes(np.array(["a cat", "", "é"], object), "BYTES")
    for _ in range(3000):
        data = with_one_edit(whole, chance, b"\0\1\5\xffa")
        try:
            assert tensors.to_bytes(tensors.from_bytes(data, "BYTES", [3]), "BYTES") == data
        except InputError:
            refused += 1
    assert 1000 < refused < 2900
