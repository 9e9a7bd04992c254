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
    """Where results go. Default: `<first input topic>.scores`."""

    dead_letter_topic: str | None = None
    """Where rejected records go. Default: `<first input topic>.rejected`."""

    incident_topic: str | None = None
    """Where to publish an event when an incident opens or closes."""

    false_incidents_per_week: float = Field(0.25, gt=0, le=10_000)
    """The most incidents that one model should open in a week of normal traffic."""

    incident_min_anomalies: int | None = Field(None, ge=1, le=1_000_000)
    """Open an incident at this many anomalies in close succession, rather than on evidence."""

    incident_calm_records: int | None = Field(None, ge=1, le=1_000_000_000)
    """Close an incident after this many records with no anomaly, rather than on recovery."""

    incident_silence: Duration = duration("1h", le=1e9)
    """An anomaly incident closes when its entity has sent nothing for this long."""

    silence_after: DurationOrNever = duration("1m")
    """The shortest gap that opens a silence incident. `never` turns those off."""

    silence_retire: Duration = duration("1d", le=1e9)
    """A silence incident closes after this long, and its entity is taken to be retired."""

    explain: int = Field(3, ge=1, le=32)
    """Most features named in one explanation."""

    ranges: bool = False
    """Give every numeric feature's value, expected value and normal range in every result."""

    rules: list[Rule] = Field([])
    """Which changes matter, such as `[{feature: latency_ms, direction: above}]`."""

    alert_max_delay: DurationOrNever = duration("12h")
    """An incident whose records are older than this pages nobody."""

    alertmanager_url: Names | None = None
    """Such as `http://alertmanager:9093`. For a cluster, a list of every member."""

    alertmanager_labels: dict[str, str] = Field({})
    """Labels to add to every alert, such as `{team: storage, severity: critical}`."""

    alertmanager_username: str | None = None
    """For basic authentication, with `alertmanager_password_file`."""

    alertmanager_password_file: Path | None = None
    """A file that holds the password. Like the files below, it may be replaced while running."""

    alertmanager_token_file: Path | None = None
    """A file that holds a bearer token."""

    alertmanager_ca_file: Path | None = None
    """The authorities to trust, in PEM, in place of the usual ones."""

    alertmanager_certificate_file: Path | None = None
    """A client certificate in PEM, for mutual TLS."""

    alertmanager_key_file: Path | None = None
    """The unencrypted key of that certificate, in PEM."""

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
