"""Passes what fires to the metrics and to each Alertmanager."""

from collections.abc import Mapping

from quesift.monitoring.metrics import Metrics
from quesift.results.outcomes import Outcomes
from quesift.service.alerts.firing import Firing
from quesift.service.checkpoint import Owned
from quesift.settings.output import OutputSettings
from quesift.transport.interface import Partition


class Pager:
    def __init__(self, settings: OutputSettings, metrics: Metrics) -> None:
        self._metrics, self._firing = metrics, Firing(settings.alert_max_delay)
        self._senders = []
        for url in settings.alertmanager_url or ():
            from quesift.service.alerts.alertmanager import Sender

            self._senders.append(Sender(url, settings))

    def observe(self, outcomes: Outcomes) -> None:
        self._firing.observe(outcomes.incidents)

    def report(self, owned: Mapping[Partition, Owned]) -> None:
        """Call about once a second."""
        self._firing.update({where: each.scorer.incidents.open() for where, each in owned.items()})
        self._pass_on()

    def close(self) -> None:
        self._pass_on(parting=True)
        for sender in self._senders:
            sender.close()

    def _pass_on(self, parting: bool = False) -> None:
        resolved, firing = self._firing.take_resolved(parting), self._firing.firing()
        failing = sum(sender.failing for sender in self._senders)
        # Prometheus' rule takes only `firing`. It lags, so it would page anew after each recovery.
        state = "sent" if failing < len(self._senders) else "firing"
        self._metrics.incidents({state: firing, "withheld": self._firing.withheld()})
        self._metrics.alertmanagers(failing)
        for sender in self._senders:
            sender.tell(firing, resolved)
