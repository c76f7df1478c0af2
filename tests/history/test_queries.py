import select
import socket

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from ringfence_schemas.errors import InputError
from ringfence_services.history.statements import read_only


def test_no_query_changes_anything(week):
    for sql in (
        "DROP TABLE raw_requests",
        "ALTER TABLE raw_requests DELETE WHERE 1",
        "SELECT 1; TRUNCATE TABLE raw_requests",
        "WITH 1 AS x INSERT INTO raw_requests (ts) SELECT x",
        "SET readonly = 0",
        "SELECT 1 SETTINGS max_result_rows = 0",
        "SELECT 1 FORMAT CSV",
        "SELECT 1 FORMAT `CSV`",
        "",
    ):
        with pytest.raises(InputError):
            week.query(sql)
    with pytest.raises(InputError, match=r"(?i)readonly"):
        week._engine.read("TRUNCATE TABLE raw_requests")
    assert week.query("SELECT count() FROM requests; -- still there").rows == [[7]]


def test_no_query_reaches_a_file_or_a_port(history, tmp_path):
    secret, written = tmp_path / "secret.csv", tmp_path / "written.csv"
    secret.write_text("marker\n")
    with socket.create_server(("127.0.0.1", 0)) as listener:
        address = f"127.0.0.1:{listener.getsockname()[1]}"
        url = f"('http://{address}/', 'CSV', 'a String')"
        for sql in (
            f"SELECT file('{secret}')",
            f"SELECT arrayMap(file, ['{secret}'])",
            f"SELECT * FROM file('{secret}', 'CSV', 'a String')",
            f"SELECT * FROM '{secret}'",
            f"SELECT 1 INTO OUTFILE '{written}'",
            f"SELECT * FROM url{url}",
            f"SELECT * FROM `url` /* */ {url}",
            f'SELECT * FROM "\\x75rl"{url}',
            f"DESCRIBE url{url}",
            f"SELECT 1 IN (SELECT 1 FROM remote('{address}', system.one))",
        ):
            with pytest.raises(InputError):
                history.query(sql)
        assert not select.select([listener], [], [], 0)[0]
    assert not written.exists()


def test_parameters_stay_values(history):
    @settings(derandomize=True, deadline=None, max_examples=15, database=None)
    @given(st.lists(st.text() | st.text("'\\\"`{}:;-/*%\n\0 x"), min_size=1, max_size=8))
    def check(texts):
        found = history.query(
            "SELECT {one:String} AS a, {all:Array(String)} AS b, '{one:String};%s' AS c",
            {"one": texts[0], "all": texts},
        )
        assert found.rows == [[texts[0], texts, "{one:String};%s"]]

    check()
    found = history.query(
        "SELECT 1-{n:Int64}, {t:DateTime}, 0/0", {"n": "-1", "t": "2026-01-05T02:00+02:00"}
    )
    assert found.rows == [[2, "2026-01-05T00:00:00Z", None]]
    assert repr(history.query("SELECT 1e20, [2.0]").rows) == "[[1e+20, [2.0]]]"


def test_a_mistake_in_a_query_is_named_and_the_next_one_works(week):
    with pytest.raises(InputError, match="acount") as caught:
        week.query("SELECT acount FROM requests")
    assert "Stack trace" not in str(caught.value)
    assert week.query("SELECT account FROM requests WHERE 0") == (["account"], [])


@pytest.mark.parametrize(
    ("sql", "params", "message"),
    [
        ("SELECT {a:String}", {}, "needs a value for the parameter a"),
        ("SELECT {a:Identifier}", {"a": "x"}, "the type must be"),
        ("SELECT {a:Int64}", {"a": "1 OR 1"}, "parameter a: Expected `int`"),
        ("SELECT {a:DateTime}", {"a": "soon"}, "not a time"),
        ("SELECT 'open", {}, "cannot read the query"),
        ("SELECT $$x$$", {}, "cannot read the query"),
        ("SELECT " + "1" * 300_000, {}, "at most 250,000"),
    ],
    ids=range(7),
)
def test_bad_statements_are_refused_with_their_cause(sql, params, message):
    with pytest.raises(InputError, match=message):
        read_only(sql, params, set())


def test_ordinary_names_are_not_mistaken_for_a_way_out():
    sql = "SELECT count() AS airline, 'file' AS aim, format('{}', 1) AS format FROM numbers(3)"
    assert read_only(sql, {}, {"format", "numbers", "file"}) == sql
