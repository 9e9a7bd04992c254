"""The incidents that other values of `output.false_incidents_per_week` would have opened."""

from typing import Any

from quesift.results.incident import Incident
from quesift.service.incidents import Incidents
from quesift.service.mutes import Mutes
from quesift.settings import Settings
from quesift.state.baseline import Baseline

_RATES = (4, 2, 1, 0.5, 0.25, 0.1, 0.03, 0.01, 0.001)


class WhatIf(Incidents):
    """Takes the place of a scorer's own, and shows each batch to one more for each other value.

    That setting changes no score, so each gives just what a run with its value would.
    """

    def __init__(self, settings: Settings, mutes: Mutes, baseline: Baseline | None) -> None:
        topic, output = settings.input.topics[0], settings.output
        super().__init__(settings, topic, 0, mutes, baseline)
        self._others: dict[float, Incidents] = {}
        for rate in {*_RATES} - {output.false_incidents_per_week}:
            changed = output.model_copy(update={"false_incidents_per_week": float(rate)})
            self._others[rate] = Incidents(
                settings.model_copy(update={"output": changed}), topic, 0, mutes, baseline
            )
        self.events: dict[float, list[Incident]] = {rate: [] for rate in self._others}
        """Whoever reads these empties them."""

    def learn_paces(self, *backlog: Any) -> None:
        for other in self._others.values():
            other.learn_paces(*backlog)
        super().learn_paces(*backlog)

    def follow(self, *batch: Any) -> list[Incident]:
        for rate, other in self._others.items():
            self.events[rate] += other.follow(*batch)
        return super().follow(*batch)
