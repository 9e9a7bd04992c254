"""The `log` section."""

from typing import Literal

from quesift.settings.section import Section


class LogSettings(Section):
    """What goes to standard error."""

    level: Literal["debug", "info", "warning", "error"] = "info"
    """`debug`, `info`, `warning` or `error`."""

    format: Literal["plain", "json"] = "plain"
    """`plain` or `json`."""

    entity_names: bool | None = None
    """Name entities in logs. Keys may be private. Default: on if `metrics.top_entities` is."""
