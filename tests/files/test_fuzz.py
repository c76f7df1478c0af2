"""Whatever a file holds, the reader gives rows that the core accepts, or an `InputError`."""

import csv
import io
import json
import os
from contextlib import suppress

import numpy as np
import pyarrow as pa
from hypothesis import given, settings
from hypothesis import strategies as st

from ringfence_schemas.errors import InputError
from ringfence_services.files.log import Log
from ringfence_services.files.numbers import NumberReader
from ringfence_services.files.reference import read_reference

fuzz = settings(max_examples=int(os.environ.get("FUZZ", 120)), deadline=None, derandomize=True)

SAMPLES = [
    b'ts,account,input\n2027-01-03T10:00:00Z,a,"[1, 2.5]"\n13/01/2027 10:00,b,"[3,4]"\n',
    b"Title\nts;account;x;kind\n1798970400;a;1.200,5;red\n1798970401;b;0,5;blue\n",
    b'{"ts": 1, "account": "a", "input": [1, 2]}\n{"ts": "2", "account": 7, "input": [[3], [4]]}\n',
]
PIECES = st.sampled_from([*(bytes([b]) for b in b'\0\n\r ",;.-[]{}:e9\xff\xc3'), b"", b"null"])
VALUES = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats() | st.text("1a,.[] \ud800", max_size=5),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.sampled_from("xy"), inner),
    max_leaves=5,
)


def read_or_refuse(path):
    with suppress(InputError):
        read_reference(path)
    with suppress(InputError):
        log = Log(path)
        ts = np.concatenate([chunk.ts for chunk in log])
        assert len(ts) == log.rows
        assert (np.diff(ts, prepend=0) >= 0).all()
        return log
    return None


@fuzz
@given(st.sampled_from(SAMPLES), st.lists(st.tuples(st.integers(0, 99), st.integers(0, 3), PIECES)))
def test_damaged_text(save, content, edits):
    for place, length, piece in edits:
        content = content[:place] + piece + content[place + length :]
    read_or_refuse(save(content))


@fuzz
@given(st.lists(st.dictionaries(st.sampled_from(["ts", "account", "input", "x", "ip"]), VALUES)))
def test_every_json_line_is_kept_or_counted(save, records):
    lines = [json.dumps({"ts": 1, "account": "a", "x": 1} | record) for record in records]
    if log := read_or_refuse(save("\n".join(lines))):
        assert log.rows + log.problems.skipped == len(records)


@fuzz
@given(
    st.lists(st.tuples(*[st.text(min_size=1).filter(str.strip)] * 2), min_size=1, max_size=6),
    st.sampled_from(",;\t|"),
)
def test_ids_and_texts_survive_csv(save, rows, separator):
    rows = [("1", f"{account}!", f"say {text}") for account, text in rows]
    sink = io.StringIO()
    csv.writer(sink, delimiter=separator).writerows([("ts", "account", "input"), *rows])
    (chunk,) = Log(save(sink.getvalue()))
    assert list(zip(chunk.account, chunk.inputs, strict=True)) == [row[1:] for row in rows]


@fuzz
@given(
    st.lists(st.integers(-(10**12), 10**12), min_size=1), st.sampled_from([",.", ".,", " ,", "'."])
)
def test_numbers_survive_any_locale(cents, marks):
    spelled = [f"{n / 100:,.2f}".translate(str.maketrans(",.", marks)) for n in cents]
    numbers, wrong = NumberReader().read(pa.array(spelled))
    assert numbers.tolist() == [n / 100 for n in cents]
    assert wrong is None or not wrong.any()
