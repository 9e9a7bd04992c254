"""The `output` section."""

from typing import Literal, Self

from pydantic import Field, model_validator

from quesift.settings.section import Duration, Section, duration


class Rule(Section):
    """Says which changes in a feature are worth a flag. It never changes a score."""

    feature: str = Field(min_length=1)
    """The feature's name, as explanations give it, or a path above it. `*` is any text."""

    direction: Literal["above", "below", "both"] = "both"
    """Flag only values on this side of the expected value."""

    min_change: float = Field(0, ge=0, allow_inf_nan=False)
    """Flag only values at least this far from the expected value, in the feature's own unit."""

    min_relative_change: float = Field(0, ge=0, allow_inf_nan=False)
    """Flag only values at least this far from the expected value, as a fraction of it."""

    @model_validator(mode="after")
    def _says_something(self) -> Self:
        if self.direction == "both" and not (self.min_change or self.min_relative_change):
            raise ValueError("a rule needs a direction, a min_change or a min_relative_change")
        return self


class OutputSettings(Section):
    """Where results go, and which of them count as anomalies and incidents."""

    topic: str | None = None
    """Where results go. The default is `<first input topic>.scores`."""

    dead_letter_topic: str | None = None
    """Where rejected records go. The default is `<first input topic>.rejected`."""

    incident_topic: str | None = None
    """Where an event goes when an incident opens and when it closes. Null publishes none."""

    incident_min_anomalies: int = Field(5, ge=1, le=1_000_000)
    """Anomalies in close succession, from one model, that open an incident."""

    incident_calm_records: int | None = Field(None, ge=1, le=1_000_000_000)
    """Records in a row with no anomaly that close an incident. The default is 200, or
    1 / `detector.false_alarm_rate` if that is less."""

    incident_silence: Duration = duration("1h", le=1e9)
    """An incident also closes when its entity has sent nothing for this long while others have."""

    explain: int = Field(3, ge=1, le=32)
    """Most features named in one explanation."""

    rules: list[Rule] = Field([])
    """Rules that silence a flag and leave the score: a list of `feature` with `direction`
    (`above` or `below`), `min_change` or `min_relative_change`."""
