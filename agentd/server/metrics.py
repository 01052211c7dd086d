"""Prometheus metrics. Nothing is measured unless they are served."""

from collections.abc import Iterator

from prometheus_client import CollectorRegistry, Counter, Histogram, ProcessCollector, start_http_server
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, Metric
from prometheus_client.registry import Collector

from agentd.hosting.registry import Registry
from agentd_client.addresses import Address
from agentd_client.errors import InvalidInput

_LEARNER_METRICS = {
    "steps": (CounterMetricFamily, "Environment steps learned"),
    "updates": (CounterMetricFamily, "Updates made"),
    "episodes": (CounterMetricFamily, "Training episodes finished"),
    "skipped_updates": (CounterMetricFamily, "Updates given up to bound the lag"),
    "recent_return": (GaugeMetricFamily, "Mean return of the last 100 training episodes"),
    "mean_q": (GaugeMetricFamily, "Mean Q of recent batches"),
    "optimistic_share": (GaugeMetricFamily, "Share of optimistic targets in recent batches"),
    "choice_run_length": (GaugeMetricFamily, "Mean length of recent runs of optimistic or pessimistic targets"),
    "value_bound": (GaugeMetricFamily, "Largest size of a discounted sum of the rewards seen"),
    "lag": (GaugeMetricFamily, "Updates that are due"),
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
        learners = {name: agent.training for name, agent in registry.loaded.copy().items()}
        stats = {name: training.stats() for name, training in learners.items() if training}
        for field, (family_type, description) in _LEARNER_METRICS.items():
            family = family_type(f"agentd_{field}", description, labels=["agent"])
            for name, numbers in stats.items():
                if (value := getattr(numbers, field)) is not None:
                    family.add_metric([name], value)
            yield family
