"""`quesift check`: what `run` would make of the settings and the topics. It changes nothing."""

import math
import time
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from contextlib import closing
from dataclasses import dataclass, field

from quesift.buckets.rows import Spans, decoder_settings
from quesift.buckets.stage import Buckets
from quesift.cli.advice import advise
from quesift.cli.text import say
from quesift.errors import QuesiftError
from quesift.features.choice import NO_FEATURE
from quesift.features.decoded import Decoded, Fate
from quesift.features.decoder import Decoder
from quesift.features.layout import Layout
from quesift.monitoring.logs import printable
from quesift.records.batch import Batch
from quesift.records.metrics import read_points
from quesift.records.rejection import Rejection
from quesift.service.alerts.alertmanager import Client, Undelivered
from quesift.service.commands.channel import prepare_topic, why_off
from quesift.service.memory import CURE, Memory, machine_for, model_bytes
from quesift.service.rules import Rules
from quesift.service.spread import Sampler
from quesift.service.topics import input_partitions, outputs, vet_topics
from quesift.settings import Settings
from quesift.settings.input import InputSettings
from quesift.state.baseline import Baseline, load_baseline
from quesift.transport.connect import connect
from quesift.transport.interface import Cluster, Partition, TransportError

_FEWEST_RECORDS = 1000
_FOR_BUCKETS = 20
"""A span takes many records, so this many times more are read, up to so many bytes in all."""
_MOST_BYTES = 32 << 20
_MOST_PARTITIONS = 32
_MOST_NAMES = 60
_MANY_ENTITIES = 100
_ONE_OFF_ENTITIES = (
    "no entity has a second record among these. Unless each sends detector.warmup records,"
    " nothing will be scored; check input.entity"
)


@dataclass(slots=True)
class _Sample:
    """What some records of one topic showed."""

    fates: Counter[int] = field(default_factory=Counter)
    reasons: Counter[str] = field(default_factory=Counter)
    examples: dict[str, str] = field(default_factory=dict)
    """The first rejection for each reason."""
    homes: dict[str, set[int]] = field(default_factory=lambda: defaultdict(set))
    """The partitions in which each entity was seen."""
    layouts: list[tuple[Layout, list[int]]] = field(default_factory=list)
    """Each choice of features, with the partitions that made it."""
    warnings: dict[str, None] = field(default_factory=dict)

    @property
    def usable(self) -> int:
        return self.fates[Fate.READY] + self.fates[Fate.WITHHELD]

    def add(self, decoded: Decoded, partition: Partition, batch: Batch | None) -> None:
        self.fates.update(decoded.fates.tolist())
        self.warnings |= {notice.message: None for notice in decoded.notices if notice.warning}
        for index, rejection in decoded.rejections.items():
            assert batch
            self._reject(rejection, batch.offsets[index], partition)
        for entity, fate in zip(decoded.entities or (), decoded.fates.tolist(), strict=False):
            if entity is not None and fate <= Fate.WITHHELD:
                self.homes[entity].add(partition.number)

    def add_spans(self, spans: Spans, decoded: Decoded, partition: Partition) -> None:
        notices = [*spans.notices, *decoded.notices]
        self.warnings |= {notice.message: None for notice in notices if notice.warning}
        self.fates[Fate.READY] += len(spans.source) - len(spans.unused)
        for offset, rejection in spans.unused.items():
            self.fates[Fate.REJECTED if rejection else Fate.SKIPPED] += 1
            if rejection:
                self._reject(rejection, offset, partition)
        for entity in filter(None, (span.entity for span in spans.closed)):
            self.homes[entity].add(partition.number)

    def _reject(self, rejection: Rejection, offset: int, partition: Partition) -> None:
        self.reasons[rejection.reason] += 1
        example = f"offset {offset} of {partition}: {rejection.message}"
        self.examples.setdefault(rejection.reason, example)

    def choose(self, layout: Layout, partition: Partition) -> None:
        if not any(layout.names == known.names for known, _ in self.layouts):
            self.layouts.append((layout, []))
        for known, partitions in self.layouts:
            if layout.names == known.names:
                partitions.append(partition.number)


def check(settings: Settings) -> None:
    """Print the findings. Raises if `run` would not start, score nothing, or split an entity."""
    say("The settings are valid.")
    if (baseline := load_baseline(settings)) is not None:
        models = len(baseline.entities)
        say(f"The baseline {settings.state.baseline} fits them, with {models:,} model(s).")
    problems: list[str] = []
    doubtful = False
    with closing(connect(settings.kafka)) as cluster:
        say(f"Connected to {settings.kafka.bootstrap_servers} with {settings.kafka.client}.")
        counts = {topic: input_partitions(cluster, topic) for topic in settings.input.topics}
        for topic, count in counts.items():
            first = [Partition(topic, number) for number in range(min(count, _MOST_PARTITIONS))]
            records = {
                p: list(_read(cluster, settings, p, _MOST_BYTES // len(first))) for p in first
            }
            say("", f"{topic} has {count:,} partition(s).")
            advice, suited = advise(list(records.values()), settings.input), settings
            if advice.problem:
                problems.append(f"{topic}: {advice.problem}. Use the settings printed above.")
                say(f"  {advice.problem}. What follows is with the settings below.")
                changed = settings.input.model_dump(exclude_unset=True) | advice.changes
                suited = settings.model_copy(update={"input": InputSettings(**changed)})
            sample = _sample(records, suited, baseline)
            if advice.warning:
                sample.warnings[advice.warning] = None
            if spread := Sampler(suited, topic).look(cluster):
                if settings.input.if_spread == "stop":
                    problems.append(spread.message(named=True))
                else:
                    sample.warnings[spread.message(named=True)] = None
            _show_records(sample, count)
            _show_features(sample, suited)
            _show_memory(sample, suited, count)
            if sample.fates.total() and (sample.layouts or advice.changes):
                say("", f"Settings for {topic}:", *advice.lines(settings.input, topic))
            problems += _problems(sample, suited, topic)
            doubtful |= bool(sample.reasons or sample.warnings)
        say("")
        problems += _show_outputs(cluster, settings) + _show_alertmanagers(settings)
        doubtful |= not _show_commands(cluster, settings)
    if problems:
        raise QuesiftError("\n".join(map(printable, problems)))
    verdict = "It can run, but see the rejections or warnings" if doubtful else "No problem found"
    say("", f"{verdict}. Nothing was created or committed.")


def _sample(
    records: dict[Partition, list[Batch]], settings: Settings, baseline: Baseline | None
) -> _Sample:
    sample, reading, warmup = _Sample(), settings.input, settings.detector.warmup
    for partition, batches in records.items():
        decoder = Decoder(decoder_settings(reading), warmup, baseline.layout if baseline else None)
        if reading.bucket:
            buckets = Buckets(reading, warmup, *partition)
            for spans in [*map(buckets.take, batches), buckets.finish()]:
                # A large fleet's sample may be one scrape, in which no counter has a rate yet.
                sample.add_spans(spans, decoder.decode(spans.table(filled=True)), partition)
        else:
            for batch in batches:
                sample.add(decoder.decode(batch), partition, batch)
        sample.add(decoder.finish(), partition, None)
        if decoder.layout is not None:
            sample.choose(decoder.layout, partition)
    return sample


def _read(cluster: Cluster, settings: Settings, partition: Partition, room: int) -> Iterator[Batch]:
    """The records that a new group would meet first, or with `latest` the most recent."""
    wanted = max(_FEWEST_RECORDS, 2 * settings.detector.warmup)
    start, end = cluster.bounds(partition)
    more = (_FOR_BUCKETS - 1) * wanted
    if settings.input.start == "latest":
        start = max(start, end - wanted - more * bool(settings.input.bucket))
    deadline = time.monotonic() + settings.kafka.timeout
    with closing(cluster.read(partition, start)) as reader:
        for batches in reader:
            for batch in batches:
                if more and (settings.input.bucket or any(map(_is_metrics, batch.values[:10]))):
                    wanted, more = wanted + more, 0
                if wanted > 0:
                    yield batch[:wanted]
                wanted -= len(batch)
                room -= sum(map(len, filter(None, batch.values)))
            if wanted <= 0 or (room < 0 and not more) or time.monotonic() > deadline:
                return


def _is_metrics(value: bytes | None) -> bool:
    return isinstance(read_points(value), list)


def _show_records(sample: _Sample, count: int) -> None:
    total, skipped = sample.fates.total(), sample.fates[Fate.SKIPPED]
    rejected = sample.fates[Fate.REJECTED]
    where = f" in its first {_MOST_PARTITIONS} partitions" if count > _MOST_PARTITIONS else ""
    if not total:
        say(f"  Found no records{where}, so the features cannot be shown yet.")
        return
    say(
        f"  Read {total:,} records{where}: {sample.usable:,} usable,"
        f" {skipped:,} skipped, {rejected:,} rejected."
    )
    for reason, number in sample.reasons.most_common():
        say(f"    {number:,} {reason}, such as {sample.examples[reason]}")


def _show_features(sample: _Sample, settings: Settings) -> None:
    for layout, partitions in sample.layouts:
        where = f" in partition {_few(partitions)}" if len(sample.layouts) > 1 else ""
        say(f"  {len(layout.names):,} feature(s){where}: {_few(layout.names)}")
        if layout.left_out:
            say(f"  Left out: {_few([f'{p} ({why})' for p, why in layout.left_out.items()])}")
        for notice in Rules(settings, layout).notices:
            sample.warnings[notice.message] = None
    if len(sample.homes) == sample.usable >= _MANY_ENTITIES:
        sample.warnings[_ONE_OFF_ENTITIES] = None
    for warning in list(sample.warnings)[:_MOST_NAMES]:
        say(f"  Warning: {warning}")


def _show_memory(sample: _Sample, settings: Settings, count: int) -> None:
    if not sample.layouts:
        return
    each = max(model_bytes(layout, settings) for layout, _ in sample.layouts)
    limit = Memory(settings).limit
    room = limit // each

    def needed(models: int) -> str:
        return f"{models * each / 1e6:,.1f} MB"

    say(f"  Memory for the models alone, at {each / 1e6:,.2f} MB each:")
    if settings.input.entity is None:
        models = count
        say(f"    {needed(count)} for all {count:,} partition(s).")
    else:
        cap = count * settings.input.max_entities
        models = min(sum(map(len, sample.homes.values())), cap)
        say(f"    {needed(models)} for the {len(sample.homes):,} entities seen;")
        say(f"    {needed(cap)} if every partition reaches input.max_entities.")
    whole = math.ceil(machine_for(models * each) / 1e6)
    say(f"  To hold {models:,} model(s) and restart with them, give a replica {whole:,} MB in all.")
    whence = "by state.max_memory" if settings.state.max_memory else "on this machine"
    say(f"  A replica has {limit / 1e6:,.0f} MB {whence}: room for {room:,} models, and no more.")
    if models > room:
        warning = f"one replica would give no model to {models - room:,} of these. {CURE}"
        sample.warnings[warning] = None
        say(f"  Warning: {warning}.")


def _why_unscored(sample: _Sample, settings: Settings) -> str:
    if sample.usable:
        return NO_FEATURE
    if sample.reasons:
        return "See the rejections above"
    return "Check input.filter" if settings.input.filter else "All are tombstones or deletes"


def _problems(sample: _Sample, settings: Settings, topic: str) -> Iterator[str]:
    if sample.fates.total() and not sample.layouts:
        cure = _why_unscored(sample, settings)
        yield f"None of the records read from {topic} could be scored. {cure}."


def _show_outputs(cluster: Cluster, settings: Settings) -> list[str]:
    """Returns the problems."""
    try:
        found = vet_topics(cluster, settings, lambda: None, dry_run=True)
    except TransportError as error:
        return str(error).splitlines()
    for use, topic in outputs(settings).items():
        if topic:
            fate = "exists" if found[topic] else "`run` would create"
            say(f"{use} go to {topic}, which {fate}.")
            if found[topic] and topic == settings.state.topic:
                say("  They are not read here. `run` refuses any learned with other transforms.")
    return []


def _show_alertmanagers(settings: Settings) -> list[str]:
    """Returns the problems. Each is sent a list with no alerts in it."""
    problems = []
    for url in settings.output.alertmanager_url or ():
        try:
            Client(url, settings.output).post([])
        except Undelivered as error:
            problems.append(f"{error}.")
        else:
            say(f"Alertmanager at {url} takes alerts.")
    return problems


def _show_commands(cluster: Cluster, settings: Settings) -> bool:
    """Returns whether they will be as the settings ask. `run` starts even if not."""
    if settings.commands.enabled:
        try:
            exists = prepare_topic(cluster, settings, dry_run=True)
        except TransportError as error:
            say(f"Warning: {why_off(settings, error)}.")
            return False
        fate = "exists" if exists else "`run` would create"
        say(f"Commands go to {settings.commands.topic}, which {fate}.")
    return True


def _few(items: Sequence[object]) -> str:
    more = f" and {len(items) - _MOST_NAMES:,} more" if len(items) > _MOST_NAMES else ""
    return ", ".join(map(str, items[:_MOST_NAMES])) + more
