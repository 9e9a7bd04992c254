"""The `maintenance` section."""

import re
from datetime import date, datetime
from typing import Annotated, Self

from cronsim import CronSim, CronSimError
from pydantic import BeforeValidator, Field, field_validator, model_validator

from quesift.settings.input import Names, Zone, listed
from quesift.settings.section import Duration, Section

LONGEST_MUTE = 366 * 86400


class Window(Section):
    """A span of time in which some entities are muted."""

    cron: str | None = None
    """When a recurring one opens, as in a crontab."""

    start: datetime | None = None
    """When a single one opens, such as `2026-03-14 22:00`."""

    duration: Duration = Field(le=LONGEST_MUTE)
    """How long it stays open."""

    entities: Names = Field(["*"], min_length=1)
    """The entities that it mutes. `*` is any text."""

    @field_validator("cron")
    @classmethod
    def _is_a_schedule(cls, cron: str | None) -> str | None:
        if cron is None:
            return None
        cure = "write minute, hour, day, month and weekday, such as '0 2 * * sun'"
        # The library would read a sixth field as seconds, where some schedulers mean a year.
        if len(cron.split()) != 5:
            raise ValueError(cure)
        try:
            CronSim(cron, datetime(2000, 1, 1))
        except CronSimError as error:
            raise ValueError(f"{str(error).lower()}: {cure}") from None
        return cron

    @model_validator(mode="after")
    def _opens(self) -> Self:
        if (self.cron is None) == (self.start is None):
            raise ValueError("each of maintenance.windows needs either cron or start")
        return self


class MaintenanceSettings(Section):
    """Planned times with no incident and nothing learned. They go by the records' own times."""

    windows: list[Window] = Field([], max_length=1000)
    """Times in which entities are muted."""

    holidays: Annotated[list[str], BeforeValidator(listed)] = Field([])
    """Days on which every entity is muted: `2026-04-03`, or `12-25` yearly."""

    timezone: Zone | None = None
    """Default: `input.timezone`."""

    @field_validator("holidays")
    @classmethod
    def _are_days(cls, days: list[str]) -> list[str]:
        for number, day in enumerate(days, 1):
            match = re.fullmatch(r"(?:(\d{4})-)?(\d\d)-(\d\d)", day, re.ASCII)
            try:
                date(*map(int, match.groups("2000") if match else "000"))
            except ValueError:
                raise ValueError(
                    f"entry {number} is not a day. Write 2026-12-25, or 12-25 for every year"
                ) from None
        return days
