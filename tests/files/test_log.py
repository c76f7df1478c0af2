"""One log, saved in many ways, reads the same."""

import bz2
import gzip
import io
import json
import lzma
import os
import threading
import zipfile

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from ringfence.monitor.space import Space
from ringfence_schemas.errors import InputError
from ringfence_services.files import delimited, json_lines
from ringfence_services.files.log import Log

CLEAN = """ts,account,ip,size,weight,colour
2027-01-03T10:00:00Z,007,10.0.0.1,1200,0.5,red
2027-01-13T11:00:00Z,7,,3,1234.5,blue
2027-01-14T12:30:00Z,NA,10.0.0.2,,2.25,grün
"""
EXPECTED = {
    "ts": [1798970400, 1799838000, 1799929800],
    "account": ["007", "7", "NA"],
    "ip": ["10.0.0.1", "", "10.0.0.2"],
    "colour": ["red", "blue", "grün"],
    "size": [1200, 3, None],
    "weight": [0.5, 1234.5, 2.25],
}
SEMICOLONS = CLEAN.replace(",", ";")
EUROPEAN = SEMICOLONS.replace("0.5", "0,5").replace("2.25", "2,25")
RECORDS = [dict(zip(EXPECTED, row, strict=True)) for row in zip(*EXPECTED.values(), strict=True)]
JSON_LINES = "".join(json.dumps(record) + "\n" for record in RECORDS)


def parquet(table):
    sink = io.BytesIO()
    pq.write_table(pa.table(table), sink)
    return sink.getvalue()


def zipped(*contents):
    sink = io.BytesIO()
    with zipfile.ZipFile(sink, "w", zipfile.ZIP_DEFLATED) as archive:
        for number, content in enumerate(contents):
            archive.writestr(f"{number}.csv", content)
    return sink.getvalue()


def columns_of(log):
    found = {}
    for chunk in log:
        inputs = chunk.inputs if isinstance(chunk.inputs, dict) else {"input": chunk.inputs}
        for name, column in {
            "ts": chunk.ts,
            "account": chunk.account,
            "ip": chunk.ip,
            **inputs,
        }.items():
            found.setdefault(name.lower(), []).extend(
                v if v == v else None for v in column.tolist()
            )
    return found


SAME = {
    "clean": CLEAN,
    "byte-order mark and CRLF": "\ufeff" + CLEAN.replace("\n", "\r\n"),
    "old Mac line ends": CLEAN.replace("\n", "\r"),
    "tabs": CLEAN.replace(",", "\t"),
    "bars": CLEAN.replace(",", "|"),
    "spaces after commas": CLEAN.replace(",", ", "),
    "decimal commas": EUROPEAN.replace("1234.5", "1234,5"),
    "thousands points": EUROPEAN.replace("1234.5", "1.234,5").replace("1200", "1.200"),
    "thousands spaces": EUROPEAN.replace("1234.5", "1\u202f234,5"),
    "thousands commas": CLEAN.replace("1234.5", '"1,234.5"').replace("1200", '"1,200"'),
    "header case": CLEAN.replace("ts,account,ip,size", " TS ,Account,IP,Size"),
    "title rows": "Export, for billing\nAccount:,all\n\n" + CLEAN,
    "separator line": "sep=;\n" + SEMICOLONS,
    "blank rows": CLEAN.replace("red\n", "red\n\n   \n,,,,,\n") + "\n,,\n",
    "trailing separator": CLEAN.replace("\n", ",\n"),
    "pandas index": "," + CLEAN.replace("\n2", "\n0,2"),
    "missing spelled out": CLEAN.replace(",,2.25", ",N/A,2.25"),
    "decomposed accent": CLEAN.replace("ü", "u\u0308"),
    "out of order": "\n".join(CLEAN.splitlines()[i] for i in (0, 3, 1, 2)),
    "JSON Lines": JSON_LINES,
    "JSON with NaN and mixed types": JSON_LINES.replace("null", "NaN").replace('"7"', "7"),
    "JSON with features inside input": "\n".join(
        json.dumps({"ts": r["ts"], "account": r["account"], "ip": r["ip"], "input": r, "status": 1})
        for r in RECORDS
    ).replace('{"ts": 1', '{"ts":1'),
    "Parquet": parquet(EXPECTED),
    "Parquet out of order": parquet(pa.table(EXPECTED).take([2, 0, 1])),
    "Parquet dictionaries": parquet(
        {k: pa.array(v).dictionary_encode() for k, v in EXPECTED.items()}
    ),
    "gzip": gzip.compress(CLEAN.encode()),
    "bzip2": bz2.compress(JSON_LINES.encode()),
    "xz": lzma.compress(CLEAN.encode()),
    "zstd": pa.compress(JSON_LINES.encode(), "zstd", asbytes=True),
    "zip": zipped(CLEAN),
    "gzipped Parquet": gzip.compress(parquet(EXPECTED)),
}


@pytest.mark.parametrize("variant", SAME)
def test_every_spelling_gives_the_same_rows(save, variant):
    log = Log(save(SAME[variant]))
    found = columns_of(log)
    assert {name: found[name] for name in EXPECTED} == EXPECTED
    assert log.rows == 3
    assert not log.problems.skipped


def test_a_pipe_is_read(tmp_path):
    pipe = tmp_path / "pipe"
    os.mkfifo(pipe)
    threading.Thread(target=pipe.write_bytes, args=[CLEAN.encode()]).start()
    assert columns_of(Log(pipe)) == EXPECTED


def test_columns_can_have_other_names(save):
    path = save(CLEAN.replace("ts,account", "Created At,customer"))
    assert columns_of(Log(path, columns={"ts": "created at", "account": "customer"})) == EXPECTED
    with pytest.raises(InputError, match="--column: no 'firm' among"):
        Log(save(CLEAN), columns={"org": "firm"})


@pytest.mark.parametrize(
    "cell", ["[1, 2.5, -3]", "[[1.],\n [2.5], [-3e0]]", "{1,2.5,-3}", "1 2.5 -3", "1;2,5;-3"]
)
def test_lists_in_cells(save, cell):
    assert columns_of(Log(save(f'ts,account,input\n1,a,"{cell}"')))["input"] == [[1, 2.5, -3]]


def test_lists_may_mix_numbers_and_words(save):
    rows = [[1.5, "a, b"], [2, "c"], [None, "c"]]
    path = save("\n".join(json.dumps({"ts": 1, "account": "a", "input": row}) for row in rows))
    assert str(columns_of(Log(path))["input"]) == "[[1.5, 'a, b'], [2.0, 'c'], [nan, 'c']]"


def test_text_is_kept_as_it_is(save):
    path = save('ts,account,input\n1,a," (1) two\n""lines"", here"\n2,b,42\n3,c,null\n')
    assert columns_of(Log(path))["input"] == [' (1) two\n"lines", here', "42", "null"]


def test_a_reference_decides_which_columns_are_features_and_their_types(save):
    random = np.random.default_rng(0)
    space = Space.fit({"Weight": random.random(50), "Size": np.array(["3", "small"] * 25, object)})
    (chunk,) = Log(save(CLEAN), space)
    assert list(chunk.inputs) == ["Weight", "Size"]
    assert chunk.inputs["Size"].tolist() == ["1200", "3", None]
    with pytest.raises(InputError, match="missing: 'Weight'"):
        Log(save(CLEAN.replace("weight", "mass")), space)
    with pytest.raises(InputError, match="line 2: the input has 3 values where 2 are expected"):
        Log(save("ts,account,input\n1,a,1 2 3"), Space.fit(random.random((50, 2))))


@pytest.mark.parametrize("block_bytes", [1 << 9, 1 << 20])
def test_bad_csv_rows_are_counted_and_named_by_their_line(save, monkeypatch, block_bytes):
    monkeypatch.setattr(delimited, "BLOCK_BYTES", block_bytes)
    good = '5,a,"[1,\n2]"\n' * 40
    bad = ["Total,a,1 2", "5,,1 2", "5,a,1 two", "5,a,1 inf", "5,a,1 2 3", "5,a,1,2", "5,a"]
    log = Log(save("title\nts,account,input\n" + "".join(f"{good}\n{row}\n" for row in bad)))
    assert (log.rows, log.problems.skipped) == (280, 7)
    causes = ["'Total'", "account", "'two'", "'inf'", "3 values", "4 cells", "2 cells"]
    for number, (example, cause) in enumerate(zip(log.problems.examples, causes, strict=True), 1):
        assert example.startswith(f"line {2 + 82 * number}: ")
        assert cause in example


def test_bad_json_lines_are_counted_and_named(save, monkeypatch):
    monkeypatch.setattr(json_lines, "BLOCK_BYTES", 200)
    good = '{"ts": 1, "account": "a", "input": [1, 2]}\n' * 20
    bad = ['{"ts": 1, "input": [1, 2]}', "[" * 100_000, '{"ts": 1, "account": "a", "input": [1']
    log = Log(save("".join(f"{good}{line}\n" for line in bad)))
    assert log.rows == 60
    assert [example[:7] for example in log.problems.examples] == ["line 21", "line 42", "line 63"]


def test_sorted_parquet_counts_bad_rows_once_however_often_it_is_read(save):
    table = {"ts": [1, None, 3, 4], "account": list("abcd"), "input": [[1.0], [2.0], None, [4.0]]}
    log = Log(save(parquet(table)))
    assert columns_of(log)["input"] == columns_of(log)["input"] == [[1], [4]]
    assert [example[:5] for example in log.problems.examples] == ["row 2", "row 3"]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "no rows"),
        ("ts,account,input\n", "no rows"),
        (CLEAN.replace("account", "user"), "--column account=NAME"),
        (CLEAN.replace("size", "weight"), "two columns are named 'weight'"),
        ("ts,account\n1,a", "no column `input`"),
        ('ts,account,vector\n1,a,"[1, 2]"', "'vector' holds lists"),
        ('ts,account,x\n1,a,5\n2,a,"1,200"', "line 3: the comma in '1,200'"),
        ("ts,account,x\n" + "1,a,5\n" * 20 + "soon,a,5\n" * 10, "10 of 30 rows cannot be read"),
        (CLEAN.encode("utf-16"), "UTF-8"),
        (CLEAN.encode("latin-1"), "UTF-8"),
        (json.dumps(RECORDS), "one JSON document"),
        (json.dumps(EXPECTED), "one JSON document"),
        (json.dumps(EXPECTED, indent=1), "one JSON document"),
        ("[[1, 2], [3, 4]]\n", "one JSON document"),
        (b"\x80\x05\x95\x00", "not Parquet, JSON Lines, CSV"),
        ("<!DOCTYPE html>\n<p>Sign in</p>\n", "web page"),
        (parquet(EXPECTED)[:-20], "cut off"),
        (gzip.compress(CLEAN.encode())[:-20], "cut off"),
        (zipped(CLEAN, CLEAN), "holds 2 files"),
    ],
    ids=lambda value: str(value)[:24],
)
def test_what_cannot_be_read_is_refused_with_the_cause(save, content, message):
    with pytest.raises(InputError, match=message):
        list(Log(save(content)))


def test_rows_swallowed_by_a_stray_quote_are_pointed_out(save):
    log = Log(save('ts,account,input\n2027-01-03,a,"hello\n2027-01-04,b,world\n2027-01-05,c,"x"\n'))
    assert log.problems.notes == [
        "a cell on line 2 seems to hold further rows; is a quote missing?"
    ]


@pytest.mark.parametrize("depth", [1_001, 30_000])
def test_a_deeply_nested_line_costs_that_line_alone(save, depth):
    line = '{"ts": 1, "account": "a", "input": [1, 2], "note": %s}\n'
    brackets_in_text = json.dumps('\\"[' * depth)
    log = Log(save((line % brackets_in_text) * 20 + line % ("[" * depth + "]" * depth)))
    assert (log.rows, log.problems.skipped) == (20, 1)
    assert "nested too deeply" in log.problems.examples[0]


def test_one_odd_value_in_an_object_of_features_leaves_the_other_rows_alone(save):
    inputs = [{"size": 5, "weight": 0.5}] * 20 + [{"size": "n/a", "weight": 2}, "lost"]
    lines = (json.dumps({"ts": 1, "account": "a", "input": value}) + "\n" for value in inputs)
    log = Log(save("".join(lines)))
    assert columns_of(log)["size"] == [5] * 20 + [None]
    assert [example[:7] for example in log.problems.examples] == ["line 22"]
