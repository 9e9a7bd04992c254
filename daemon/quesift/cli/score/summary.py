"""What a replay came to, in a few lines."""

from collections import Counter

import numpy as np

from quesift.cli.score.labels import Labels
from quesift.cli.text import count
from quesift.features.choice import NO_FEATURE
from quesift.features.layout import Layout
from quesift.records.rejection import Reason, quoted
from quesift.results.outcomes import Outcome, Outcomes
from quesift.settings import Settings


class Summary:
    """Counts for the terminal and the report alike."""

    def __init__(self, settings: Settings, source: str, labels: Labels | None) -> None:
        self.settings = settings
        self.source = source
        self.labels = labels
        self.outcomes: Counter[Outcome] = Counter()
        self.flagged = self.silenced = self.imputed = self.incidents = self.adoptions = 0
        self.spans = self.spanned = 0
        """With `input.bucket`, the spans and the records in them."""
        self.reasons: Counter[Reason] = Counter()
        self.examples: dict[Reason, str] = {}
        """The first rejection of each kind."""

    @property
    def records(self) -> int:
        return self.outcomes.total()

    @property
    def scored(self) -> int:
        return self.outcomes[Outcome.SCORED]

    def add(self, outcomes: Outcomes) -> None:
        counts = np.bincount(outcomes.status, minlength=len(Outcome)).tolist()
        self.outcomes.update(dict(zip(Outcome, counts, strict=True)))
        self.flagged += int(outcomes.anomaly.sum())
        self.silenced += int(outcomes.silenced.sum())
        self.spans += len(outcomes.extents)
        self.spanned += sum(extent.records for extent in outcomes.extents.values())
        self.imputed += len(outcomes.imputed)
        self.adoptions += outcomes.adoptions
        self.incidents += sum(incident.event == "open" for incident in outcomes.incidents)
        for index, rejection in sorted(outcomes.rejections.items()):
            self.reasons[rejection.reason] += 1
            if rejection.reason not in self.examples:
                offset = outcomes.batch.offsets[index]
                self.examples[rejection.reason] = f"record {offset}: {rejection.message}"

    def failure(self, layout: Layout | None) -> str | None:
        """Why the replay counts as failed, if it does."""
        if not self.records:
            return f"{self.source} holds no records."
        if self.outcomes[Outcome.REJECTED] == self.records:
            example = self.examples[self.reasons.most_common(1)[0][0]]
            return f"every record of {self.source} was rejected. For example, {example}"
        if layout is None and self.outcomes[Outcome.WARMING_UP]:
            return f"nothing in {self.source} could be scored. {NO_FEATURE}."
        if self.labels and self.scored and not self.labels.accuracy().records:
            return f"no scored record has the label {quoted(self.labels.column)}. Check --label."
        return None

    def lines(self) -> list[str]:
        shares = [f"{n:,} {kind.label.replace('_', ' ')}" for kind, n in self.outcomes.items() if n]
        total, row = count(self.records, "record"), "span" if self.spans else "record"
        if self.spans:
            total = f"{count(self.spans, 'span')}, of {count(self.spanned, 'record')}"
        lines = [f"{total}: {', '.join(shares)}."]
        for reason, times in self.reasons.most_common():
            lines.append(f"Rejected as {reason}: {times:,}. The first is {self.examples[reason]}")
        if self.imputed:
            lines.append(f"{count(self.imputed, row)} had missing values, which were imputed.")
        if not self.scored:
            return [*lines, self.why_nothing_was_scored()]
        lines.append(
            f"{self.flagged:,} flagged ({self.flagged / self.scored:.2%}) at a false alarm rate of "
            f"{self.settings.detector.false_alarm_rate:g}; {count(self.incidents, 'incident')}."
            + (f" Rules and mutes silenced {self.silenced:,} more." if self.silenced else "")
        )
        if self.labels:
            accuracy = self.labels.accuracy()
            figures = ", ".join(f"{name} {value}" for name, value in accuracy.figures().items())
            lines.append(
                f"Against {quoted(self.labels.column)} ({accuracy.anomalies:,} anomalous of "
                f"{accuracy.records:,} scored): {figures}"
            )
        return lines

    def why_nothing_was_scored(self) -> str:
        chosen, warming = self.settings.input, self.outcomes[Outcome.WARMING_UP]
        if not warming:
            cause = (
                "input.filter let no good record through"
                if chosen.filter
                else "no record had values"
            )
            return f"Nothing was scored: {cause}."
        rows = "spans" if chosen.bucket else "records"
        return (
            f"Nothing was scored: {'the model of each entity' if chosen.entity else 'a model'} "
            f"warms up on {self.settings.detector.warmup:,} {rows}"
            " first. Use a longer file, lower "
            "detector.warmup, or start from a baseline."
        )
