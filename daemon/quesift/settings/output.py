"""The `output` section."""

import re
from pathlib import Path
from typing import Literal, Self
from urllib.parse import urlsplit

from pydantic import Field, field_validator, model_validator

from quesift.settings.input import Names
from quesift.settings.section import Duration, DurationOrNever, Section, duration

_OWN_LABELS = ("alertname", "incident", "kind", "topic", "entity", "feature")


class Rule(Section):
    """Says which changes in a feature are worth a flag. It never changes a score."""

    feature: str = Field(min_length=1)
    """Its name, or a path above it. `*` is any text."""

    direction: Literal["above", "below", "both"] = "both"
    """Flag only values `above` or `below` the expected one, or `both`."""

    min_change: float = Field(0, ge=0, allow_inf_nan=False)
    """The least distance from the expected value, in the feature's unit."""

    min_relative_change: float = Field(0, ge=0, allow_inf_nan=False)
    """The same, as a fraction of the expected value."""

    @model_validator(mode="after")
    def _says_something(self) -> Self:
        if self.direction == "both" and not (self.min_change or self.min_relative_change):
            raise ValueError("a rule needs a direction, a min_change or a min_relative_change")
        return self


class OutputSettings(Section):
    """Where results go, and which of them count as anomalies and incidents."""

    topic: str | None = None
    """For results. Default: `<first input topic>.scores`."""

    dead_letter_topic: str | None = None
    """For rejected records. Default: `<first input topic>.rejected`."""

    incident_topic: str | None = None
    """For incidents' opening and closing events."""

    false_incidents_per_week: float = Field(0.25, gt=0, le=10_000)
    """The most that one model should open on normal traffic."""

    incident_min_anomalies: int | None = Field(None, ge=1, le=1_000_000)
    """Open at this many flags in close succession, rather than on evidence."""

    incident_calm_records: int | None = Field(None, ge=1, le=1_000_000_000)
    """Close after this many unflagged records, rather than on recovery."""

    incident_silence: Duration = duration("1h", le=1e9)
    """An anomaly incident closes after this long without records."""

    silence_after: DurationOrNever = duration("1m")
    """The shortest gap that is a silence. Or `never`."""

    silence_retire: Duration = duration("1d", le=1e9)
    """After this long, a silent entity is retired and its incident closes."""

    explain: int = Field(3, ge=1, le=32)
    """Most features named in one explanation."""

    ranges: bool = False
    """Give every feature's normal range in every result."""

    rules: list[Rule] = Field([])
    """Which changes matter, such as `[{feature: latency_ms, direction: above}]`."""

    alert_max_delay: DurationOrNever = duration("12h")
    """An incident whose records are older pages nobody."""

    alertmanager_url: Names | None = None
    """Such as `http://alertmanager:9093`. For a cluster, list every member."""

    alertmanager_labels: dict[str, str] = Field({})
    """Labels to add to every alert."""

    alertmanager_username: str | None = None
    """For basic authentication."""

    alertmanager_password_file: Path | None = None
    """Holds the password. This and the files below may be replaced while running."""

    alertmanager_token_file: Path | None = None
    """Holds a bearer token."""

    alertmanager_ca_file: Path | None = None
    """The authorities to trust, in PEM."""

    alertmanager_certificate_file: Path | None = None
    """A PEM certificate, for mutual TLS."""

    alertmanager_key_file: Path | None = None
    """Its unencrypted key."""

    @field_validator("alertmanager_url")
    @classmethod
    def _plain_addresses(cls, urls: list[str] | None) -> list[str] | None:
        for url in urls or ():
            if any(mark in url for mark in "@?#"):
                raise ValueError(
                    "write no credential or query in the URL; use output.alertmanager_password_file"
                    " or alertmanager_token_file"
                )
            parts = urlsplit(url)
            if parts.scheme not in ("http", "https") or not parts.hostname or parts.port == 0:
                raise ValueError("write an address such as http://alertmanager:9093")
        return urls

    @field_validator("alertmanager_labels")
    @classmethod
    def _free_label_names(cls, labels: dict[str, str]) -> dict[str, str]:
        for name in labels:
            if name in _OWN_LABELS or not re.fullmatch(r"[a-zA-Z_]\w*", name, re.ASCII):
                raise ValueError(
                    "a label's name is letters, digits and underscores, and none of "
                    + ", ".join(_OWN_LABELS)
                )
        return labels

    @model_validator(mode="after")
    def _credentials_are_whole(self) -> Self:
        if (self.alertmanager_username is None) != (self.alertmanager_password_file is None):
            raise ValueError("output.alertmanager_username goes with alertmanager_password_file")
        if self.alertmanager_password_file and self.alertmanager_token_file:
            raise ValueError("set output.alertmanager_password_file or alertmanager_token_file")
        if self.alertmanager_key_file and not self.alertmanager_certificate_file:
            raise ValueError("output.alertmanager_key_file needs alertmanager_certificate_file")
        return self
