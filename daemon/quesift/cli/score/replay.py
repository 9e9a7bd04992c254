"""Records that are at rest, through the scorer that the daemon uses."""

from collections.abc import Iterator, Sequence
from itertools import chain

from quesift.cli.score.labels import Labels
from quesift.cli.score.spelling import Spelling
from quesift.cli.score.summary import Summary
from quesift.errors import QuesiftError, SettingsError
from quesift.files import Reading
from quesift.files.timeline import Timeline
from quesift.monitoring.logs import OutcomeLog
from quesift.results.outcomes import Outcomes
from quesift.service.scorer import PartitionScorer
from quesift.settings import Settings
from quesift.settings.input import KEY
from quesift.state.baseline import load_baseline


class Plan:
    """What is settled before a record is read."""

    def __init__(
        self, settings: Settings, label: str | None = None, exclude: Sequence[str] = ()
    ) -> None:
        if settings.input.entity == KEY:
            raise SettingsError(
                f"input.entity is {KEY}, but a file has no Kafka keys. Name the column that holds "
                "them, with --set input.entity=COLUMN."
            )
        self.labels = Labels(label, settings.input) if label else None
        hidden = [*exclude, *filter(None, [label])]
        self.settings = settings = _hiding(settings, hidden, label)
        self.baseline = load_baseline(settings)
        known = [rule.feature for rule in settings.output.rules]
        known += self.baseline.layout.names if self.baseline else ()
        self.reading = Reading(settings.input, hidden, known, self.baseline is not None)


class Replay:
    """What `quesift score` and the call from Python share. `source` is a name for messages."""

    def __init__(self, plan: Plan, timeline: Timeline, source: str) -> None:
        self._timeline = timeline
        self.settings = settings = plan.settings.model_copy(update={"input": timeline.input})
        self.scorer = PartitionScorer(settings, settings.input.topics[0], 0, plan.baseline)
        self.summary = Summary(settings, source, plan.labels)

    def __iter__(self) -> Iterator[Outcomes]:
        """Raises QuesiftError at the end, if the source held nothing that could be scored."""
        scorer, labels = self.scorer, self.summary.labels
        spelling, log = Spelling(self.settings, labels), OutcomeLog(self.settings.log.entity_names)
        for records in chain(self._timeline, [None]):
            outcomes = scorer.finish() if records is None else scorer.process(records)
            if labels:
                labels.take(outcomes)
            spelling.check(outcomes, scorer.layout)
            log.observe(outcomes)
            self.summary.add(outcomes)
            yield outcomes
        if failure := self.summary.failure(scorer.layout):
            raise QuesiftError(failure)


def _hiding(settings: Settings, columns: list[str], label: str | None) -> Settings:
    """The settings with these columns kept from the detector, and the label copied past it."""
    given = settings.input
    changes = {
        # No file holds the bare float32 that a topic may.
        "format": "auto",
        "exclude": list(dict.fromkeys([*given.exclude, *columns])),
        "copy_fields": list(dict.fromkeys([*given.copy_fields, *filter(None, [label])])),
    }
    return settings.model_copy(update={"input": given.model_copy(update=changes)})
