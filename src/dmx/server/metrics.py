"""Prometheus metrics. Features add their own to `registry`."""

from prometheus_client import CollectorRegistry, Counter, Histogram, ProcessCollector


class Metrics:
    def __init__(self) -> None:
        self.registry = CollectorRegistry()
        ProcessCollector(registry=self.registry)
        self._requests = Counter(
            "dmx_http_requests", "Requests answered.", ["route", "status"], registry=self.registry
        )
        self._seconds = Histogram(
            "dmx_http_request_seconds",
            "Time to the end of the response.",
            ["route"],
            buckets=(0.005, 0.025, 0.1, 0.5, 2.5, 10, 60, 300),
            registry=self.registry,
        )

    def observe(self, route: str, status: int, seconds: float) -> None:
        self._requests.labels(route, status).inc()
        self._seconds.labels(route).observe(seconds)
