"""The console's queries give the same answers embedded and on a ClickHouse server."""

import asyncio
from contextlib import ExitStack, closing

import pytest

from infra.servers import clickhouse
from ringfence_services.console.records import Records
from ringfence_services.console.views import Summary
from ringfence_services.history.settings import ClickHouseSettings
from ringfence_services.history.store import History
from tests.support.records import MONDAY, ring_week


@pytest.fixture(params=["embedded", pytest.param("server", marks=pytest.mark.cluster)])
def records(request, tmp_path):
    with ExitStack() as stack:
        if request.param == "embedded":
            history = History.embedded(tmp_path, 0)
        else:
            url = stack.enter_context(clickhouse(tmp_path)).url
            history = History.server(ClickHouseSettings(clickhouse=url, retention_days=0))
        stack.enter_context(closing(history)).migrate()
        history.write(ring_week())
        yield Records(lambda query, params: asyncio.to_thread(history.query, query, params))


def test_a_week_with_one_ring(records):
    async def check():
        assert await records.traffic(MONDAY) == {"answered": 110, "refused": 2, "callers": 4}
        assert await records.totals() == {"linked": 1, "groups": 1, "accounts": 2}
        summaries = await records.summaries()
        assert summaries == [Summary("c-1", "linked", 2, 100, 100, 0.5, None, ["overlap"])]
        assert await records.summaries("c-2") == []
        (ring,) = await records.details(summaries)
        assert [(m.account, m.rows) for m in ring.members] == [("ann", 10), ("bob", 80)]
        assert ("ann", "bob", "overlap", 9) in ring.edges
        curves = await records.curves("coalition", ["c-1"])
        assert [knowledge for _, knowledge in curves["c-1"]] == [0.2, 0.5]
        assert [alert["kind"] for alert in await records.alerts("c-1")] == ["linked"]
        assert [action["named"] for action in await records.actions("cat")] == [["cat"]]
        assert [row["status"] for row in await records.decisions("cat")][:2] == ["clear", "linked"]
        assert [day["refused_requests"] for day in await records.usage("ann")] == [2, 0]

    asyncio.run(check())
