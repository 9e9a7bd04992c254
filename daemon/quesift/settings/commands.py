"""The `commands` section."""

from typing import Literal

from pydantic import Field

from quesift.settings.section import Section

Action = Literal["accept", "mute", "unmute", "reset"]


class CommandSettings(Section):
    """How `quesift accept`, `mute`, `unmute` and `reset` reach the daemon."""

    enabled: bool = True
    """`quesift inspect` works either way."""

    topic: str | None = Field(None, min_length=1)
    """For commands and receipts. Default: `<group id>.operator-commands`."""
