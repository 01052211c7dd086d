"""Prometheus metrics. Nothing is measured unless they are served."""

from collections.abc import Iterator

from prometheus_client import CollectorRegistry, Counter, Histogram, ProcessCollector, start_http_server
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, Metric
from prometheus_client.registry import Collector

from agentd.hosting.registry import Registry
from agentd_client.addresses import Address
from agentd_client.errors import InvalidInput

# Counted from this process's start. An agent's own totals fall back to its last save after a crash.
_COUNTERS = {
    "steps": "Environment steps learned",
    "updates": "Updates made",
    "episodes": "Training episodes finished",
    "skipped_updates": "Updates given up to bound the lag",
}
_GAUGES = {
    "recent_return": "Mean return of the last 100 training episodes that the agent played itself",
    "mean_q": "Mean Q of recent batches",
    "optimistic_share": "Share of optimistic targets in recent batches",
    "choice_run_length": "Mean length of recent runs of optimistic or pessimistic targets",
    "value_bound": "Largest size of a discounted sum of the rewards seen",
    "lag": "Updates that are due",
}


class Metrics(Collector):
    def __init__(self, registry: Registry) -> None:
        self._registry = registry
        self._collectors = collectors = CollectorRegistry()
        seconds = [base * 10.0**power for power in range(-4, 2) for base in (1, 2.5, 5)]
        self.latency = Histogram(
            "agentd_latency_seconds",
            "Time to answer a call or step",
            ["method"],
            buckets=seconds,
            registry=collectors,
        )
        self.batch_rows = Histogram(
            "agentd_batch_rows",
            "Rows in a forward pass",
            buckets=[2**i for i in range(13)],
            registry=collectors,
        )
        self.errors = Counter("agentd_errors", "Failed calls and steps", ["status"], registry=collectors)
        ProcessCollector(registry=collectors)
        collectors.register(self)

    def serve(self, address: Address) -> Address:
        try:
            server, _ = start_http_server(address.port, address.host, self._collectors)
        except OSError as error:
            raise InvalidInput(f"cannot serve metrics on {address}: {error.strerror}") from None
        return address._replace(port=server.server_port)

    def collect(self) -> Iterator[Metric]:
        registry = self._registry
        yield GaugeMetricFamily("agentd_streams", "Open streams", len(registry.streams))
        yield GaugeMetricFamily("agentd_memory_charged_bytes", "Memory set aside for agents", registry.budget.used)
        yield GaugeMetricFamily("agentd_recent_episodes_bytes", "Memory of recorded episodes", registry.journal.size)
        agents = registry.loaded.copy().items()
        work = {name: agent.work_done() for name, agent in agents if agent.kind.learner_type and not agent.shipped}
        for field, description in _COUNTERS.items():
            counter = CounterMetricFamily(f"agentd_{field}", description, labels=["agent"])
            for name, done in work.items():
                counter.add_metric([name], done[field])
            yield counter
        stats = {name: training.stats() for name, agent in agents if (training := agent.current_learner())}
        for field, description in _GAUGES.items():
            gauge = GaugeMetricFamily(f"agentd_{field}", description, labels=["agent"])
            for name, numbers in stats.items():
                if (value := getattr(numbers, field)) is not None:
                    gauge.add_metric([name], value)
            yield gauge
