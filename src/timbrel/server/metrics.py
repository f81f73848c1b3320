"""What the server tells Prometheus. No label holds anything that a client wrote."""

from prometheus_client import CollectorRegistry, Counter, Gauge, Histogram, ProcessCollector

FIRST_AUDIO_BUCKETS = (0.01, 0.02, 0.05, 0.1, 0.2, 0.5, 1, 2, 5, 15, 60)


class Metrics:
    def __init__(self) -> None:
        self.registry = registry = CollectorRegistry()
        ProcessCollector(registry=registry)

        def counter(name: str, meaning: str, *labels: str) -> Counter:
            return Counter(f"timbrel_{name}", meaning, labels, registry=registry)

        def gauge(name: str, meaning: str) -> Gauge:
            return Gauge(f"timbrel_{name}", meaning, registry=registry)

        self.requests = counter("requests", "HTTP requests", "route", "status")
        self.replies = counter("replies", "Speech replies, by how they ended", "model", "outcome")
        self.audio = counter("audio_seconds", "Seconds of audio sent", "model")
        self.underruns = counter("underruns", "Replies that fell behind real time", "model")
        self.open_requests = gauge("open_requests", "Speech requests that are speaking or waiting")
        self.streams = gauge("streams", "Pieces of speech that the engine holds")
        self.first_audio = Histogram(
            "timbrel_first_audio_seconds",
            "From a request's arrival to its first audio",
            ["model"],
            buckets=FIRST_AUDIO_BUCKETS,
            registry=registry,
        )
