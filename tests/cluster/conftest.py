from contextlib import closing

import pytest

from infra import servers
from tests.support.cluster import Cluster


@pytest.fixture(scope="session")
def broker(tmp_path_factory):
    with servers.kafka(tmp_path_factory.mktemp("kafka")) as server:
        yield server


@pytest.fixture(scope="session")
def database(tmp_path_factory):
    with servers.clickhouse(tmp_path_factory.mktemp("clickhouse")) as server:
        yield server


@pytest.fixture(scope="module")
def cluster(tmp_path_factory, broker, database):
    """With no process of Ringfence's yet."""
    with closing(Cluster(tmp_path_factory.mktemp("cluster"), broker, database)) as deployment:
        yield deployment
