"""The `state` section."""

from pathlib import Path
from typing import Literal

from pydantic import ByteSize, Field

from quesift.settings.section import Duration, Section


class StateSettings(Section):
    """Where models are saved, and how often."""

    enabled: bool = True
    """Without saved state, every restart and every move of a partition starts a new warm-up."""

    topic: str | None = Field(None, min_length=1)
    """The compacted topic for the models, raw features included. Default: `<group id>.state`."""

    checkpoint_interval: Duration | None = Field(None, le=3600)
    """Time between commits. Default: 5s, or 1s with `exactly_once`, whose results wait for one."""

    max_memory: ByteSize | None = Field(None, ge=1)
    """The most that one replica's models may take, such as `2GB`. Past it, new entities get no
    model. Default: 70% of what the container, unit or machine allows beyond 512 MiB."""

    if_unusable: Literal["stop", "discard"] = "stop"
    """What to do with saved state that is damaged, of a newer format, or for other settings."""

    baseline: Path | None = None
    """A file from `quesift score --save-baseline` that new models start from."""
