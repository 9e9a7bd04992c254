"""The `state` section."""

from pathlib import Path
from typing import Literal

from pydantic import ByteSize, Field

from quesift.settings.section import Duration, Section


class StateSettings(Section):
    """Where models are saved, and how often."""

    enabled: bool = True
    """If false, every restart or rebalance starts a new warm-up."""

    topic: str | None = Field(None, min_length=1)
    """For the models. Default: `<group id>.state`."""

    checkpoint_interval: Duration | None = Field(None, le=3600)
    """Default: 5s, or 1s with `exactly_once`."""

    max_memory: ByteSize | None = Field(None, ge=1)
    """For one replica's models, such as `2GB`. Default: 70% of what the container, unit or machine
    allows beyond 512 MiB."""

    if_unusable: Literal["stop", "discard"] = "stop"
    """`stop`, or `discard` state that is damaged, too new or for other settings."""

    baseline: Path | None = None
    """A file of models that new entities start from."""
