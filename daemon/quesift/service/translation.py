"""From the models' verdicts on rows to what the user is told of each record."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from quesift.features.choice import some
from quesift.features.decoded import Decoded, Notice, Rows
from quesift.features.layout import Layout
from quesift.records.rejection import quoted
from quesift.results.outcomes import NO_EXPLANATIONS, Outcome, Outcomes
from quesift.service.explanations import Blame, imputed_names, user_ranges
from quesift.service.models import Scored
from quesift.service.rules import Rules
from quesift.settings import Settings

GONE_AFTER = 100
"""A feature that an entity has left out of this many records in a row is no longer missed."""
_SCORE_STEPS = 10_000


class Translator:
    """For one layout."""

    def __init__(self, settings: Settings, layout: Layout) -> None:
        self._layout, self._most_explained = layout, settings.output.explain
        self._rules = Rules(settings, layout) if settings.output.rules else None
        self._reported_gone: set[str] = set()
        self.notices = self._rules.notices if self._rules else []

    def enter(
        self, outcomes: Outcomes, scored: Scored, records: NDArray[np.intp], decoded: Decoded
    ) -> None:
        """`records` holds the index in the batch of each scored row."""
        count_events(outcomes, scored, decoded.rows)
        _enter_scores(outcomes, scored, records)
        self._name_missing(outcomes, scored, records)
        self._flag(outcomes, scored, records, decoded)
        if scored.ranged is not None:
            outcomes.ranges = user_ranges(self._layout, decoded.rows.values, scored, records)

    def _name_missing(self, outcomes: Outcomes, scored: Scored, records: NDArray[np.intp]) -> None:
        """Only the features that the entity itself has sent, and not long ago."""
        absences, layout = scored.absences, self._layout
        if not absences.any():
            return
        outcomes.imputed = imputed_names(layout, (absences > 0) & (absences <= GONE_AFTER), records)
        gone = [layout.names[i] for i in np.flatnonzero((absences == GONE_AFTER).any(axis=0))]
        if gone := [name for name in gone if name not in self._reported_gone]:
            self._reported_gone.update(gone)
            text = f"features disappeared, and are missing from {GONE_AFTER} records in a row"
            outcomes.notices.append(Notice(f"{text}: {some([*map(quoted, gone)])}", True))

    def _flag(
        self, outcomes: Outcomes, scored: Scored, records: NDArray[np.intp], decoded: Decoded
    ) -> None:
        """Explain flags and episodes. A flag is an anomaly unless a rule or a mute silences it."""
        verdicts = scored.verdicts
        if not len(verdicts.blame):
            return
        odd = verdicts.explained
        values = decoded.rows.values[scored.order[odd]]
        blame = Blame(self._layout, values, scored.rows[odd], verdicts)
        records, flags = records[odd], verdicts.anomaly[odd]
        excused = outcomes.muted[records]
        if self._rules:
            excused |= self._rules.silence(blame, verdicts.surprise)
        outcomes.silenced[records[flags & excused]] = True
        outcomes.false_per_week[records[excused]] = np.inf
        flags = flags & ~excused
        outcomes.anomaly[records[flags]] = True
        most = self._most_explained
        outcomes.explanations, outcomes.episode_explanations = (
            blame.explain(np.flatnonzero(which), most, decoded.labels, records[which])
            if which.any()
            else NO_EXPLANATIONS
            for which in (flags, verdicts.episode[odd])
        )


def count_events(outcomes: Outcomes, scored: Scored, given: Rows) -> None:
    outcomes.evictions += len(scored.evicted)
    outcomes.adoptions += len(scored.verdicts.adoptions)
    for row in scored.verdicts.failed_refits:
        outcomes.failed_refits.append(given.entities[scored.order[row]] if given.entities else None)
    outcomes.refit_seconds += scored.verdicts.refit_seconds


def _enter_scores(outcomes: Outcomes, scored: Scored, records: NDArray[np.intp]) -> None:
    verdicts = scored.verdicts
    if verdicts.adoptions:
        outcomes.adopted[records[list(verdicts.adoptions)]] = True
    warm: Any = verdicts.score == verdicts.score
    at: Any = records[warm]
    if len(at) == len(outcomes):
        at = warm = slice(None)
    outcomes.status[at] = Outcome.SCORED.value
    # Rounded down, so that a score below a round threshold is never shown as on it.
    outcomes.score[at] = np.floor(verdicts.score[warm] * _SCORE_STEPS) / _SCORE_STEPS
    outcomes.que[at] = np.rint(verdicts.que[warm] * _SCORE_STEPS) / _SCORE_STEPS
    outcomes.regime[at] = verdicts.regime[warm]
    outcomes.model[at] = verdicts.model[warm]
    outcomes.episode[at] = verdicts.episode[warm]
    outcomes.false_per_week[at] = verdicts.false_per_week[warm]
