import uuid
from contextlib import closing
from typing import NamedTuple

import pytest

from infra.servers import clickhouse
from ringfence_services.cli.main import main
from ringfence_services.demo.model_server import model_server
from ringfence_services.history.settings import ClickHouseSettings
from ringfence_services.history.store import History
from tests.support.records import ring_week
from tests.support.site import Site, predict


class Place(NamedTuple):
    """An empty database: how to open it, and the flags that name it."""

    open: object
    flags: list


@pytest.fixture(scope="session")
def server(tmp_path_factory):
    with clickhouse(tmp_path_factory.mktemp("clickhouse")) as running:
        yield running


@pytest.fixture(params=["embedded", pytest.param("server", marks=pytest.mark.cluster)])
def place(request, tmp_path):
    if request.param == "embedded":
        folder = tmp_path / "history"
        return Place(lambda days=0: History.embedded(folder, days), ["--data-dir", str(tmp_path)])
    url = f"{request.getfixturevalue('server').url}/test_{uuid.uuid4().hex}"
    return Place(
        lambda days=0: History.server(ClickHouseSettings(clickhouse=url, retention_days=days)),
        ["--clickhouse", url],
    )


@pytest.fixture
def history(place):
    with closing(place.open()) as opened:
        opened.migrate()
        yield opened


@pytest.fixture
def week(history):
    history.write(ring_week())
    return history


@pytest.fixture
def ringfence(capsys):
    """Runs a command. Returns its stdout, or its stderr when it is expected to fail."""

    def run(*arguments, status=0):
        code = main([str(argument) for argument in arguments])
        printed = capsys.readouterr()
        assert code == status, printed.err
        return printed.err if status else printed.out

    return run


@pytest.fixture
def site(tmp_path, ringfence):
    with model_server(predict) as upstream:
        made = Site(tmp_path, upstream, ringfence)
        yield made
        made.stop()
