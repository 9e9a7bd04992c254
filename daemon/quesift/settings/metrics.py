"""The `metrics` section."""

import re

from pydantic import Field, field_validator

from quesift.settings.section import Duration, Section, duration

_ADDRESS = re.compile(r"(?:\[([\w:.%]+)\]|([\w.-]+)):(\d{1,5})", re.ASCII)


def split_address(address: str) -> tuple[str, int]:
    """The host and port of `host:port` or `[IPv6 address]:port`."""
    match = _ADDRESS.fullmatch(address)
    if match is None or int(match[3]) > 65535:
        raise ValueError("write host:port, such as 127.0.0.1:9108, 0.0.0.0:9108 or '[::]:9108'")
    return match[1] or match[2], int(match[3])


class MetricsSettings(Section):
    """The HTTP endpoints for Prometheus and for health probes."""

    listen: str | None = "127.0.0.1:9108"
    """Where to serve /metrics, /healthz and /readyz. Port 0 takes any free one; null is off."""

    top_entities: int = Field(0, ge=0, le=1000)
    """How many entities to show, with their names and values, which may be private."""

    top_features: int = Field(8, ge=0, le=50)
    """How many features of each to show."""

    liveness_timeout: Duration = duration("2m")
    """/healthz fails when the main loop has hung for this long."""

    @field_validator("listen", mode="before")
    @classmethod
    def _is_an_address(cls, listen: object) -> object:
        if listen is not None:
            split_address(str(listen))
        return listen
