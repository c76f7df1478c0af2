"""The worker's admin port: liveness, readiness and metrics."""

from collections.abc import Iterator, Sequence

from aiohttp import web
from prometheus_client import CollectorRegistry, generate_latest
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily
from prometheus_client.metrics_core import Metric
from prometheus_client.registry import Collector

from ringfence_services.worker.scribe import Scribe
from ringfence_streams.supervision import Supervisor

COUNTS = {
    "messages": "Kafka messages handled",
    "queries": "Query rows handled",
    "surveys": "Knowledge measurements made",
    "dead_letters": "Messages and events set aside",
    "checkpoints": "Checkpoints stored",
    "recovered": "Messages read to rebuild state",
    "replay_mismatches": "Steps that gave other leases or links when replayed",
}


class Health(Collector):
    def __init__(self, scribe: Scribe | None) -> None:
        self.supervisors: Sequence[Supervisor] = ()  # none until Kafka has been reached
        self._scribe = scribe
        self._registry = CollectorRegistry()
        self._registry.register(self)

    def application(self) -> web.Application:
        app = web.Application()
        app.router.add_get("/healthz", self._live)
        app.router.add_get("/readyz", self._ready)
        app.router.add_get("/metrics", self._metrics)
        return app

    def collect(self) -> Iterator[Metric]:
        agents = {str(supervisor.job.agent): supervisor for supervisor in self.supervisors}
        pulses = {name: supervisor.pulse for name, supervisor in agents.items()}
        for count, text in COUNTS.items():
            totals = {name: pulse.totals[count] for name, pulse in pulses.items()}
            yield _by_agent(CounterMetricFamily, count, text, totals)
        restarts = {name: supervisor.restarts for name, supervisor in agents.items()}
        yield _by_agent(CounterMetricFamily, "restarts", "Agent processes that ended", restarts)
        owned = {name: pulse.report.partitions for name, pulse in pulses.items()}
        yield _by_agent(GaugeMetricFamily, "partitions", "Partitions held", owned)
        lags = {name: p.report.lag for name, p in pulses.items() if p.report.lag is not None}
        yield _by_agent(GaugeMetricFamily, "lag", "Offsets that wait to be handled", lags)
        yield GaugeMetricFamily("ringfence_worker_kafka_up", "Kafka answers", value=bool(lags))
        if scribe := self._scribe:
            name = "ringfence_worker_history"
            yield GaugeMetricFamily(f"{name}_up", "The last write worked", value=scribe.up)
            yield CounterMetricFamily(f"{name}_requests", "Requests written", value=scribe.requests)

    async def _live(self, _request: web.Request) -> web.Response:
        if stalled := [each.job.agent for each in self.supervisors if each.stalled]:
            return web.Response(status=503, text=f"stalled: {', '.join(stalled)}\n")
        return web.Response(text="ok\n")

    async def _ready(self, _request: web.Request) -> web.Response:
        return web.Response(text="ok\n")

    async def _metrics(self, _request: web.Request) -> web.Response:
        return web.Response(text=generate_latest(self._registry).decode())


def _by_agent(
    kind: type[CounterMetricFamily | GaugeMetricFamily],
    name: str,
    text: str,
    values: dict[str, int],
) -> Metric:
    family = kind(f"ringfence_worker_{name}", text, labels=["agent"])
    for agent, value in values.items():
        family.add_metric([agent], value)
    return family
