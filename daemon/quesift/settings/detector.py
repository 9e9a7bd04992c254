"""The `detector` section."""

from pydantic import Field

from quesift.settings.section import Duration, DurationOrNever, Section, duration


class DetectorSettings(Section):
    """How each model learns and flags."""

    window: int = Field(640, ge=256, le=1_000_000)
    """How many normal records a model keeps as a sample. More cost memory: 12 bytes a feature."""

    span: Duration = duration("4d")
    """How far back that sample reaches. A slow stream fills it over a longer time."""

    warmup: int = Field(96, ge=50, le=1_000_000)
    """Records a model reads before it gives scores."""

    false_alarm_rate: float = Field(0.001, ge=1e-12, le=0.5)
    """Share of normal records to flag. It changes `anomaly` alone, never a score."""

    min_share: float = Field(0.1, ge=0.01, le=0.5)
    """The smallest share of traffic that a regime may be and still get on SIFT's list."""

    adopt_after: DurationOrNever = duration("24h")
    """How long a change lasts before it is normal, once the old normal has gone. Or `never`."""

    adopt_alongside_after: DurationOrNever = duration("24h")
    """How long a new regime lasts before it is normal, while the old one goes on. Or `never`."""

    seed: int = Field(0, ge=0)
    """Seeds every random choice. One seed always gives the same results."""
