import csv
import io
import json

import pytest

from ringfence_schemas.records import Record
from ringfence_services.history.engine import Unavailable
from ringfence_services.history.settings import ClickHouseSettings
from ringfence_services.history.store import History
from tests.support.records import MONDAY, request, ring_week

AWKWARD = ["\x1b[2Jx\ny", " =1+1", "007", "@SUM(A1)", 'a";=2']


def test_every_format_keeps_names_as_text(place, history, ringfence):
    history.write([Record(revision=1, ts=MONDAY, requests=[request(MONDAY, a) for a in AWKWARD])])
    sql = ("sql", "SELECT account, -noise AS n FROM requests ORDER BY account", *place.flags)
    assert json.loads(ringfence(*sql, "--json")) == [{"account": a, "n": -0.02} for a in AWKWARD]
    cells = list(csv.reader(io.StringIO(ringfence(*sql, "--csv"))))
    assert cells[0] == ["account", "n"] and cells[1][1] == "-0.02"
    assert [row[0] for row in cells[2:]] == ["' =1+1", "007", "'@SUM(A1)", 'a";=2']
    assert ringfence(*sql).splitlines()[:2] == ["account          n", "\\x1b[2Jx\\ny  -0.02"]


def test_parameters_and_stdin(place, week, ringfence, monkeypatch):
    sql = "\ufeffSELECT count() AS n\r\nFROM requests WHERE account = {who:String};\r\n"
    monkeypatch.setattr("sys.stdin", io.TextIOWrapper(io.BytesIO(sql.encode())))
    assert ringfence("sql", "-", "--param", "who=ann", *place.flags).split() == ["n", "3"]
    assert "NAME=VALUE" in ringfence("sql", "SELECT 1", "--param", "x", *place.flags, status=2)


def test_a_missing_history_is_named_and_not_created(tmp_path, ringfence):
    assert "no history in" in ringfence("sql", "SELECT 1", "--data-dir", tmp_path, status=2)
    assert not any(tmp_path.iterdir())


@pytest.mark.cluster
def test_tls_and_credentials(server, ringfence):
    own = server.credentials
    url, trust = f"clickhouses://{server.secure_address}/default", "--clickhouse-ca-file"
    sql = ("sql", "SELECT 1 AS one", "--clickhouse")
    login = ("--clickhouse-user", own.user, "--clickhouse-password")
    assert "one" in ringfence(*sql, f"{server.secure_url}/default", trust, own.ca_file)
    assert "one" in ringfence(*sql, url, trust, own.ca_file, *login, own.password)
    assert "login" in ringfence(*sql, url, trust, own.ca_file, *login, "wrong", status=2)
    untrusted = ringfence(*sql, f"{server.secure_url}/default", status=2)
    assert "certificate" in untrusted and own.password not in untrusted
    assert "native port" in ringfence(*sql, f"http://{server.address}", status=2)
    assert "need TLS" in ringfence(*sql, server.url, trust, own.ca_file, status=2)


@pytest.mark.cluster
def test_a_write_that_met_an_outage_can_be_repeated(server):
    history = History.server(ClickHouseSettings(clickhouse=f"{server.url}/outage"))
    history.migrate()
    history.write(ring_week()[:1])
    server.kill()
    try:
        with pytest.raises(Unavailable, match="out of reach"):
            history.write(ring_week())
    finally:
        server.start()
    history.write(ring_week())
    assert history.query("SELECT count() FROM requests").rows == [[7]]
    history.close()
