"""The `detector` section."""

from typing import Self

from pydantic import Field, model_validator

from quesift.settings.section import Duration, DurationOrNever, Section, duration

WINDOW_WITH_ENTITIES = 2048


class DetectorSettings(Section):
    """How each model learns and flags."""

    window: int = Field(8192, ge=256, le=1_000_000)
    """Most records held by one model. The default is 2048 when `input.entity` is set."""

    span: Duration = duration("1h")
    """A fast stream is thinned so that the window covers this long. Age alone removes nothing.
    The default is 7d when `input.time_of_day` is set."""

    warmup: int = Field(400, ge=50)
    """Records a model reads before it gives scores."""

    false_alarm_rate: float = Field(0.001, ge=1e-12, le=0.5)
    """Share of normal records to flag. It changes `anomaly` alone, never a score."""

    min_share: float = Field(0.1, ge=0.01, le=0.5)
    """The smallest share of traffic that a regime may be and still get on SIFT's list."""

    adopt_after: DurationOrNever = duration("15m")
    """How long a change lasts before it is normal, once the old normal has gone. Or `never`."""

    adopt_alongside_after: DurationOrNever = duration("24h")
    """How long a new regime lasts before it is normal, while the old one goes on. Or `never`."""

    seed: int = Field(0, ge=0)
    """Seeds every random choice. One seed always gives the same results."""

    @model_validator(mode="after")
    def _warmup_fits(self) -> Self:
        if self.warmup > self.window:
            raise ValueError("detector.warmup must not be larger than detector.window")
        return self
