"""The `input` section."""

from pathlib import Path
from typing import Annotated, Any, ClassVar, Literal, Self
from zoneinfo import ZoneInfo

from pydantic import (
    AfterValidator,
    BeforeValidator,
    Field,
    SecretStr,
    field_validator,
    model_validator,
)

from quesift.settings.section import Duration, Section

KEY = "$key"

_SHAPING = {
    *("features", "exclude", "entity", "counters", "log", "categories", "lags"),
    "bucket",
}
_GRACE_BOUNDS = (15.0, 300.0)
_MOST_OPEN_SPANS = 2000


def listed(value: object) -> object:
    return value if isinstance(value, list | tuple) else [value]


def _named(value: object) -> object:
    # YAML reads the name of an unnamed column, such as 0, as a number.
    return str(value) if type(value) is int else value


def _known_zone(name: str) -> str:
    try:
        if name != "UTC":
            ZoneInfo(name)
    except (KeyError, ValueError, OSError):
        raise ValueError("write a zone of the IANA database, such as Europe/Paris") from None
    return name


FieldPath = Annotated[str, Field(min_length=1), BeforeValidator(_named)]
Names = Annotated[list[FieldPath], BeforeValidator(listed)]
Percent = Annotated[float, Field(ge=0, le=100)]
Zone = Annotated[str, AfterValidator(_known_zone)]
Choices = Annotated[
    list[bool | int | float | str | None], BeforeValidator(listed), Field(min_length=1)
]


class RegistrySettings(Section):
    """The Schema Registry, for Avro, Protobuf and JSON Schema records."""

    url: str | None = None
    """Such as `https://registry:8081`."""

    username: str | None = None
    """For basic authentication. On Confluent Cloud, the API key."""

    password: SecretStr | None = None
    """Or set `QUESIFT_INPUT__REGISTRY__PASSWORD`."""

    password_file: Path | None = None
    """Holds the password. It is reread after a refusal."""

    ca_file: Path | None = None
    """The authorities to trust, in PEM."""

    certificate_file: Path | None = None
    """A PEM certificate, for mutual TLS."""

    key_file: Path | None = None
    """Its unencrypted key."""

    timeout: Duration = 5.0
    """How long to wait for one answer."""

    @field_validator("url")
    @classmethod
    def _plain_address(cls, url: str | None) -> str | None:
        if url is not None and "@" in url:
            raise ValueError("put credentials in input.registry.username and password, not the URL")
        if url is not None and not url.startswith(("http://", "https://")):
            raise ValueError("write an address that starts with http:// or https://")
        return url

    @model_validator(mode="after")
    def _credentials_are_whole(self) -> Self:
        given = (self.password is not None) + (self.password_file is not None)
        if given != (self.username is not None):
            raise ValueError(
                "input.registry.username goes with exactly one of password and password_file"
            )
        if self.key_file and not self.certificate_file:
            raise ValueError("input.registry.key_file needs input.registry.certificate_file")
        return self


class InputSettings(Section):
    """Which records to read, and how they become features."""

    counts: ClassVar[tuple[str, ...]] = ()
    """No setting: the features that are known to count events, as those of a span are."""

    topics: Names = Field(["features"], min_length=1)
    """Topics to read."""

    start: Literal["earliest", "latest"] = "earliest"
    """A new consumer group begins at the `earliest` or `latest` record."""

    format: Literal["auto", "float32"] = "auto"
    """`auto` reads JSON, metrics and Schema Registry records. `float32` reads bare vectors."""

    features: Literal["auto"] | Names = "auto"
    """Dotted paths, which may hold arrays. `auto` chooses them."""

    vector_length: int | None = Field(None, ge=1)
    """Rejects vectors of any other length. Default: the warm-up's."""

    exclude: Names = Field([])
    """Paths that are never features."""

    entity: FieldPath | Annotated[list[FieldPath], Field(min_length=2)] | None = None
    """A path, a list of paths, or `$key` for the Kafka key: one model for each value."""

    bucket: Duration | None = Field(None, ge=1, le=7 * 86400)
    """Joins an entity's records into a row for each span, such as `1m`."""

    grace: Duration | None = None
    """How long a span waits for late records. Default: one bucket, within 15s to 5m."""

    ignore_tags: Names = Field([])
    """Merges series that differ only in these tags."""

    percentiles: Annotated[list[Percent], BeforeValidator(listed)] = Field([99], max_length=16)
    """With `bucket`, scored for events' numbers and for histograms."""

    sums: Names = Field([])
    """With `bucket`, events' numbers whose sum is scored too."""

    ratios: dict[FieldPath, tuple[FieldPath, FieldPath]] = Field({})
    """With `bucket`, one feature over another: `{size: [bytes.sum, count]}`."""

    if_spread: Literal["stop", "warn"] = "stop"
    """Whether to `stop` or `warn` if entities are spread over partitions."""

    max_entities: int = Field(10_000, ge=1, le=1_000_000)
    """Most models for one partition."""

    timestamp: FieldPath | None = None
    """A path to an epoch number or ISO 8601 text. Default: Kafka's time."""

    timestamp_unit: Literal["auto", "s", "ms", "us", "ns"] = "auto"
    """`s`, `ms`, `us` or `ns`. `auto` goes by size, which works from 1974 on."""

    timezone: Zone = "UTC"
    """For seasons, and times without a zone. Such as `Europe/Paris`."""

    filter: dict[FieldPath, Choices] = Field({})
    """Paths, each with one value or a list. Other records are skipped."""

    copy_fields: Names = Field([])
    """Paths to copy to the result."""

    counters: Names = Field([])
    """Features to score by their rise a second. A reset counts as missing."""

    log: Names = Field([])
    """Features to score on a logarithmic scale, which allows zero and below."""

    categories: Names = Field([])
    """Features whose values are names, not amounts."""

    time_of_day: bool = False
    """Does nothing: seasons are learned unaided."""

    lags: list[Annotated[int, Field(ge=1, le=1000)]] = Field([], max_length=64)
    """Also score the numbers from this many records back: `[1, 2, 12]`, or 3 for 1 to 3."""

    missing: Literal["impute", "reject"] = "impute"
    """`impute` or `reject` a record that lacks some features."""

    max_record_bytes: int = Field(4 * 1024 * 1024, ge=1)
    """A larger record is rejected unread."""

    max_depth: int = Field(32, ge=1, le=100)
    """A record nested deeper is rejected."""

    max_features: int = Field(8192, ge=1)
    """The most features in a record."""

    registry: RegistrySettings = RegistrySettings()
    """The Schema Registry, for Avro, Protobuf and JSON Schema records."""

    @property
    def entity_paths(self) -> list[str]:
        return [self.entity] if isinstance(self.entity, str) else self.entity or []

    @property
    def grace_seconds(self) -> float:
        shortest, longest = _GRACE_BOUNDS
        return self.grace or min(max(self.bucket or 0, shortest), longest)

    @property
    def text_paths(self) -> set[str]:
        """Paths whose values are names, so that a file's reader must not turn 007 into 7."""
        return {*self.filter, *self.categories, *self.entity_paths}

    def shaping(self) -> dict[str, Any]:
        """The settings that decide what a model's columns mean. State holds only while they do."""
        chosen = self.model_dump(mode="json", include=_SHAPING)
        shaping = {k: sorted(v) if isinstance(v, list) else v for k, v in sorted(chosen.items())}
        return shaping | {"entity": self.entity}

    @field_validator("entity", mode="before")
    @classmethod
    def _one_path(cls, paths: object) -> object:
        return next(iter(paths), None) if isinstance(paths, list) and len(paths) < 2 else paths

    @field_validator("lags", mode="before")
    @classmethod
    def _count_of_lags(cls, lags: object) -> object:
        return list(range(1, min(lags, 65) + 1)) if type(lags) is int and lags >= 0 else lags

    @field_validator("filter", mode="before")
    @classmethod
    def _dotted_filter(cls, wanted: object) -> object:
        # `--set input.filter.tags.host=a` arrives nested.
        if not isinstance(wanted, dict):
            return wanted
        flat = {}
        for key, value in wanted.items():
            inner = cls._dotted_filter(value)
            if isinstance(inner, dict):
                flat.update({f"{key}.{path}": choices for path, choices in inner.items()})
            else:
                flat[key] = value
        return flat

    @model_validator(mode="after")
    def _features_agree(self) -> Self:
        if not self.features:
            raise ValueError("input.features must be auto or name at least one path")
        if both := sorted({*self.categories} & {*self.counters, *self.log}):
            raise ValueError(f"{both[0]} is in input.categories, so it has no rate or logarithm")
        if self.bucket is None and (unused := [k for k in ("sums", "ratios") if getattr(self, k)]):
            raise ValueError(f"input.{unused[0]} needs input.bucket, such as 1m")
        if self.bucket and self.grace_seconds > _MOST_OPEN_SPANS * self.bucket:
            raise ValueError(f"input.grace may be at most {_MOST_OPEN_SPANS} times input.bucket")
        return self
