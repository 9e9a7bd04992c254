"""Every metric, once. A test holds docs/metrics.md to these names and descriptions."""

from collections.abc import Sequence

from prometheus_client import (
    CollectorRegistry,
    Counter,
    Gauge,
    Histogram,
    Info,
    ProcessCollector,
    disable_created_metrics,
)

from quesift.monitoring.metrics_collectors import BatchHistogram, GaugeTable, Leaders

TOP_FEATURES = 10
_SCORES = (0.5, 1, 1.5, 2, 2.5, 3, 3.5, 4, 5, 6, 8, 10, 15, 20, 50, 100)
_SECONDS = (0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 5, 10, 30, 60)


class MetricsList:
    """Labels hold what the settings or the code name, or one of a bounded few leaders."""

    def __init__(self, topics: Sequence[str], top_entities: int) -> None:
        disable_created_metrics()
        self.registry = CollectorRegistry(auto_describe=True)
        self.by_partition: list[Gauge] = []
        self._topics = topics

        self.records = self._counter("records", "Records read, by outcome.", "topic", "status")
        self.rejections = self._counter("rejections", "Dead letters, by reason.", "topic", "reason")
        self.imputed = self._per_topic("imputed_records", "Records with missing values.")
        self.anomalies = self._per_topic("anomalies", "Records flagged.")
        self.silenced = self._per_topic("silenced", "Flags held back by rules or mutes.")
        self.muted = self._per_topic("muted_records", "Records muted or in maintenance.")
        self.false_alarm = self._gauge("false_alarm_ratio", "The configured false alarm rate.")
        self.incidents = self._per_topic("incidents", "Incidents opened.")
        self.open_incidents = self._per_partition("open_incidents", "Incidents now open.")
        self.incident = self._table(
            "incident",
            "Open incidents, by the feature most to blame.",
            *("topic", "state", "kind", "entity", "feature"),
        )
        self.undelivered = self._gauge(
            "alertmanagers_failing", "Alertmanagers whose latest request failed."
        )
        self.entity_score = self._table(
            "entity_score", "An entity's latest score.", "topic", "entity"
        )
        self.ranges = [
            self._table(f"feature_{name}", documentation, "topic", "entity", "feature")
            for name, documentation in (
                ("value", "A leading feature's latest value."),
                ("expected", "Its expected value."),
                ("low", "The bottom of its normal range."),
                ("high", "The top of its normal range."),
            )
        ]

        self.score = BatchHistogram("quesift_score", "Scores given.", _SCORES, topics)
        self.delay = BatchHistogram(
            "quesift_delay_seconds",
            "From an input's Kafka timestamp until its result is sent.",
            (*_SECONDS, 300, 1800, 3600),
            topics,
        )
        self.features = Leaders(
            "quesift_recent_feature_anomalies",
            "Recent flags, for the most blamed features.",
            "feature",
            TOP_FEATURES,
        )
        self.entities = Leaders(
            "quesift_recent_entity_anomalies",
            "Recent flags, for the most flagged entities.",
            "entity",
            top_entities,
        )
        for collector in (self.score, self.delay, self.features, self.entities):
            self.registry.register(collector)

        self.models = self._per_partition("models", "Models held.")
        self.warming = self._per_partition("warming_models", "Models in warm-up.")
        self.warmup = self._per_partition("warmup_ratio", "Warm-up done by the furthest model.")
        self.fill = self._per_partition("window_fill_ratio", "How full the average window is.")
        self.regimes = self._per_partition("regimes", "Most regimes on any model's list.")
        self.foreign = self._per_partition(
            "foreign_ratio", "Largest share of any model's recent records in a foreign regime."
        )
        self.memory = self._per_partition("model_memory_bytes", "Memory reserved for models.")
        self.memory_limit = self._gauge("model_memory_limit_bytes", "The limit on that memory.")
        self.without_memory = self._per_topic(
            "memory_refused_records", "Records left unscored for lack of memory."
        )
        self.adoptions = self._per_topic("adoptions", "Lasting changes adopted as normal.")
        self.evictions = self._per_topic("evictions", "Models dropped at the cap on entities.")
        self.unmodelled = self._per_topic(
            "unmodelled_records", "Records left unscored at either limit."
        )
        self.refits = self._timer("refit", "Time to refit a model.")
        self.refit_failures = self._per_topic(
            "refit_failures", "Failed refits. The last good fit stays."
        )

        self.lag = self._per_partition("lag_records", "Records yet to be read.")
        self.offset_resets = self._per_topic(
            "offset_resets", "Times the next offset was gone from Kafka."
        )
        self.checkpoints = self._timer("checkpoint", "Time to save state and commit.")
        self.checkpoint_failures = self._counter("checkpoint_failures", "Checkpoints that failed.")
        self.last_checkpoint = self._gauge(
            "last_checkpoint_timestamp_seconds", "When the last checkpoint succeeded, or 0."
        )
        self.recoveries = self._counter("recoveries", "Returns to the last checkpoint.")
        self.state_written = self._counter("state_written_bytes", "Bytes sent to the state topic.")
        self.restores = self._timer("restore", "Time to load a partition's models.")
        self.state_discards = self._per_topic(
            "state_discards", "Times a partition's models were discarded."
        )

        self.commands = self._counter(
            "commands", "Commands answered, once for each partition.", "action", "result"
        )
        self.taking_commands = self._gauge("taking_commands", "1 unless commands are off.")

        self.ready = self._gauge("ready", "1 while /readyz passes.")
        self.alive = self._gauge("alive", "1 while /healthz passes.")
        self.build = Info(
            "quesift_build", "Versions, Kafka client and delivery mode.", registry=self.registry
        )
        ProcessCollector(namespace="quesift", registry=self.registry)

    def _counter(self, name: str, documentation: str, *labels: str) -> Counter:
        return Counter(f"quesift_{name}", documentation, labels, registry=self.registry)

    def _gauge(self, name: str, documentation: str, *labels: str) -> Gauge:
        return Gauge(f"quesift_{name}", documentation, labels, registry=self.registry)

    def _table(self, name: str, documentation: str, *labels: str) -> GaugeTable:
        table = GaugeTable(f"quesift_{name}", documentation, *labels)
        self.registry.register(table)
        return table

    def _timer(self, name: str, documentation: str) -> Histogram:
        name = f"quesift_{name}_duration_seconds"
        return Histogram(name, documentation, buckets=_SECONDS, registry=self.registry)

    def _per_topic(self, name: str, documentation: str) -> dict[str, Counter]:
        counter = self._counter(name, documentation, "topic")
        return {topic: counter.labels(topic) for topic in self._topics}

    def _per_partition(self, name: str, documentation: str) -> Gauge:
        self.by_partition.append(self._gauge(name, documentation, "topic", "partition"))
        return self.by_partition[-1]
