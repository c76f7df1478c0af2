"""Prometheus metrics. The request path only adds to plain numbers; a scrape does the rest."""

from bisect import bisect_left
from collections import Counter
from collections.abc import Iterator, Mapping
from itertools import accumulate

from prometheus_client import CollectorRegistry, ProcessCollector, generate_latest
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, HistogramMetricFamily
from prometheus_client.metrics_core import Metric
from prometheus_client.registry import Collector

from ringfence.privacy.mechanism import Mechanism
from ringfence_schemas.events import Request
from ringfence_services.sidecar.uplink import Uplink

SECONDS = (0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1.0, 2.5, 10.0)


class _Tally:
    def __init__(self) -> None:
        self.requests: Counter[str] = Counter()
        self.rows = self.off_support = self.offline = 0
        self.seconds = 0.0
        self.durations = [0] * (len(SECONDS) + 1)


class Metrics(Collector):
    def __init__(self, uplink: Uplink, mechanisms: Mapping[str, Mechanism]) -> None:
        self._uplink, self._mechanisms = uplink, mechanisms
        self._tallies = {model: _Tally() for model in mechanisms}
        self._registry = CollectorRegistry()
        self._registry.register(self)
        ProcessCollector(registry=self._registry)

    def count(self, request: Request, off_support: int, seconds: float) -> None:
        tally = self._tallies[request.model]
        tally.requests[request.outcome] += 1
        tally.seconds += seconds
        tally.durations[bisect_left(SECONDS, seconds)] += 1
        if request.outcome == "answered":
            tally.rows += request.rows
            tally.off_support += off_support
            tally.offline += request.offline

    def render(self) -> bytes:
        return generate_latest(self._registry)

    def pool_shares(self, model: str) -> dict[str, float]:
        mirror = self._uplink.mirror
        sheet = mirror.sheet(model, mirror.terms[model].policy.period_of(self._uplink.now()))
        return {pool: wallet.used_share() for pool, wallet in sheet.wallets.items() if wallet.size}

    def collect(self) -> Iterator[Metric]:
        requests = CounterMetricFamily(
            "ringfence_requests", "Valid requests", labels=["model", "outcome"]
        )
        durations = HistogramMetricFamily(
            "ringfence_request_seconds", "Time to answer, with the upstream's", labels=["model"]
        )
        pools = GaugeMetricFamily(
            "ringfence_pool_used_ratio", "Used share of a pool", labels=["model", "pool"]
        )
        for model, tally in self._tallies.items():
            for outcome in sorted(
                {"answered", "refused", "unavailable", "failed", *tally.requests}
            ):
                requests.add_metric([model, outcome], tally.requests[outcome])
            buckets = zip([*map(str, SECONDS), "+Inf"], accumulate(tally.durations), strict=True)
            durations.add_metric([model], list(buckets), tally.seconds)
            for pool, share in self.pool_shares(model).items():
                pools.add_metric([model, pool], share)
        yield from (requests, durations, pools)

        for name, text in (
            ("rows", "Rows answered"),
            ("off_support", "Strange or derived rows answered"),
            ("offline", "Requests answered under local limits"),
        ):
            counter = CounterMetricFamily(f"ringfence_{name}", text, labels=["model"])
            for model, tally in self._tallies.items():
                counter.add_metric([model], getattr(tally, name))
            yield counter
        failures = CounterMetricFamily(
            "ringfence_substituted_rows",
            "Rows on which a certified model failed and a fixed vector stood in",
            labels=["model"],
        )
        for model, mechanism in self._mechanisms.items():
            failures.add_metric([model], mechanism.failures)
        yield failures

        uplink = self._uplink
        for name, text, value in (
            ("ledger_lag_seconds", "Time without progress by the coordinator", uplink.lag),
            ("spool_bytes", "Events on this replica's disk", uplink.journal.size),
            ("spool_writable", "0 while events cannot be stored", uplink.writable),
            (
                "linked_accounts",
                "Accounts and organisations in coalitions",
                len(uplink.mirror.groups),
            ),
        ):
            yield GaugeMetricFamily(f"ringfence_{name}", text, value=float(value))
