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
    """Such as `https://registry:8081`. It needs the `registry` extra."""

    username: str | None = None
    """For basic authentication. On Confluent Cloud, the API key."""

    password: SecretStr | None = None
    """Best given as `QUESIFT_INPUT__REGISTRY__PASSWORD`, or through `password_file`."""

    password_file: Path | None = None
    """A file that holds the password. It is read again after the registry refuses a request."""

    ca_file: Path | None = None
    """The authorities to trust, in PEM, in place of the usual ones."""

    certificate_file: Path | None = None
    """A client certificate in PEM, for mutual TLS."""

    key_file: Path | None = None
    """The unencrypted key of that certificate, in PEM."""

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
    """Where a new consumer group begins."""

    format: Literal["auto", "float32"] = "auto"
    """`auto` reads JSON, metrics and Schema Registry records. `float32` reads bare vectors."""

    features: Literal["auto"] | Names = "auto"
    """`auto` chooses from the warm-up records. Or a list of dotted paths, which may hold arrays."""

    vector_length: int | None = Field(None, ge=1)
    """The length of every vector, so that even a first record of another length is rejected.
    When null, the warm-up records show it."""

    exclude: Names = Field([])
    """Paths that are never features, with all beneath them. `*` matches any characters."""

    entity: FieldPath | Annotated[list[FieldPath], Field(min_length=2)] | None = None
    """A path, a list of paths, or `$key` for the Kafka key: one model for each value."""

    bucket: Duration | None = Field(None, ge=1, le=7 * 86400)
    """Joins an entity's metrics, or sums up its events, into a row for each span. Such as `1m`."""

    grace: Duration | None = None
    """How long a span stays open for late records. When null, one bucket, but from 15s to 5m."""

    ignore_tags: Names = Field([])
    """Tags of metrics to leave out of features' names. Series that differ only there are merged."""

    percentiles: Annotated[list[Percent], BeforeValidator(listed)] = Field([99], max_length=16)
    """With `bucket`, the percentiles to score for each number of events and each histogram."""

    sums: Names = Field([])
    """With `bucket`, the numbers of events whose sum is scored too."""

    ratios: dict[FieldPath, tuple[FieldPath, FieldPath]] = Field({})
    """With `bucket`, new features, each one divided by another: `{size: [bytes.sum, count]}`."""

    if_spread: Literal["stop", "warn"] = "stop"
    """What `run` does when the records of an entity keep going to different partitions."""

    max_entities: int = Field(10_000, ge=1, le=1_000_000)
    """Most models for one partition. Past it, a newcomer must earn the place of a silent one."""

    timestamp: FieldPath | None = None
    """A path that holds an epoch number or ISO 8601 text. Kafka's record time when null."""

    timestamp_unit: Literal["auto", "s", "ms", "us", "ns"] = "auto"
    """The unit of an epoch number. `auto` tells by its size, which is right from 1974 on."""

    timezone: Zone = "UTC"
    """The zone of seasons, and of times written without one. Such as `Europe/Paris`."""

    filter: dict[FieldPath, Choices] = Field({})
    """Paths, each with a value or a list of values. A record that differs at any is skipped."""

    copy_fields: Names = Field([])
    """Paths whose values are copied to the result."""

    counters: Names = Field([])
    """Features that only ever add up. Their rate a second is scored. A reset counts as missing."""

    log: Names = Field([])
    """Features to score on a logarithmic scale. Zero and negative values are allowed."""

    categories: Names = Field([])
    """Features whose values are names, not amounts. A value not seen before counts as odd."""

    time_of_day: bool = False
    """No longer needed: models learn daily and weekly seasons by themselves."""

    lags: list[Annotated[int, Field(ge=1, le=1000)]] = Field([], max_length=64)
    """Also score the numbers from this many records back: `[1, 2, 12]`, or 3 for 1 to 3."""

    missing: Literal["impute", "reject"] = "impute"
    """What to do with a record that lacks some features. One that lacks all is always rejected."""

    max_record_bytes: int = Field(4 * 1024 * 1024, ge=1)
    """A larger record is rejected unread."""

    max_depth: int = Field(32, ge=1, le=100)
    """A record with objects and arrays nested deeper than this is rejected."""

    max_features: int = Field(8192, ge=1)
    """The most numbers that a record may bring as features."""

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
