"""The `kafka` section."""

import re
from pathlib import Path
from typing import Annotated, Literal, Self

from pydantic import BeforeValidator, Field, SecretStr, model_validator

from quesift.settings.section import Duration, Section, duration

_PLAIN_URL = re.compile(r"[^@\s]+")
_EVENT_HUBS = re.compile(
    r"\.servicebus\.(windows\.net|usgovcloudapi\.net|chinacloudapi\.cn):", re.I
)


def _servers(value: object) -> object:
    if isinstance(value, list):
        value = ",".join(map(str, value))
    if not isinstance(value, str):
        return value
    servers = [server.strip() for server in value.split(",")]
    for server in servers:
        host, _, port = server.rpartition(":")
        if not (host and port.isdecimal() and 0 < int(port) < 65536) or set(host) & set("/@ "):
            raise ValueError("write host:port pairs, such as kafka-1:9092,kafka-2:9092")
    return ",".join(servers)


class KafkaSettings(Section):
    """How to reach the cluster, and what delivery promises."""

    bootstrap_servers: Annotated[str, BeforeValidator(_servers)] = "localhost:9092"
    """`host:port`, as a list or separated by commas."""

    group_id: str | None = Field(None, min_length=1)
    """Replicas with one group id share the partitions. Default: `quesift.<first input topic>`."""

    client: Literal["kafka-python", "librdkafka"] = "kafka-python"
    """`librdkafka` is faster than `kafka-python`, but lacks MSK IAM."""

    delivery: Literal["at_least_once", "exactly_once"] = "at_least_once"
    """`at_least_once`, or `exactly_once` by Kafka transactions."""

    compression: Literal["none", "gzip", "snappy", "lz4", "zstd"] | None = None
    """Default: `lz4`, or `none` on Azure Event Hubs. Also `gzip`, `snappy` or `zstd`."""

    broker_version: str | None = Field(None, pattern=r"^[2-9]\.\d{1,2}$")
    """For kafka-python, such as `2.3`, if asking the broker fails."""

    fetch_wait: Duration = duration("75ms", ge=0.001, le=0.5)
    """How long the broker gathers a slow input. Longer saves CPU."""

    timeout: Duration = duration("30s", ge=1, le=300)
    """How long to wait for a broker."""

    session_timeout: Duration = duration("45s", ge=1, le=1800)
    """How long a silent replica keeps its partitions. Usually at least 6s."""

    max_poll_interval: Duration = duration("2m", ge=1, le=86400)
    """How long a hung replica keeps them. At least `session_timeout`."""

    transaction_timeout: Duration = duration("60s", ge=1, le=900)
    """How long a dead replica's transaction holds back readers."""

    security_protocol: Literal["PLAINTEXT", "SSL", "SASL_PLAINTEXT", "SASL_SSL"] | None = None
    """By default the `tls_` and `sasl_` settings decide."""

    tls_ca_file: Path | None = None
    """The authorities to trust, in PEM. Default: the system's."""

    tls_cert_file: Path | None = None
    """This client's PEM certificate, for mutual TLS."""

    tls_key_file: Path | None = None
    """Its private key."""

    tls_key_password: SecretStr | None = None
    """Decrypts that key."""

    tls_key_password_file: Path | None = None
    """Holds that password."""

    tls_check_hostname: bool = True
    """Whether a broker's certificate, which is always verified, must name its host."""

    sasl_mechanism: (
        Literal["PLAIN", "SCRAM-SHA-256", "SCRAM-SHA-512", "OAUTHBEARER", "AWS_MSK_IAM"] | None
    ) = None
    """How to log in."""

    sasl_username: str | None = None
    """The user, or the OAuth client id."""

    sasl_password: SecretStr | None = None
    """The password, or the client secret."""

    sasl_password_file: Path | None = None
    """Holds that password."""

    oauth_token_file: Path | None = None
    """Holds an OAUTHBEARER token. It is reread as the token ages."""

    oauth_token_url: str | None = None
    """Or an HTTPS endpoint that grants tokens for client credentials."""

    oauth_scope: str | None = None
    """The scope to ask it for."""

    sasl_extensions: dict[str, str] = Field(default_factory=dict)
    """Further OAUTHBEARER pairs, such as `logicalCluster`."""

    @property
    def protocol(self) -> str:
        """`security_protocol`, with its default filled in."""
        if self.security_protocol:
            return self.security_protocol
        if self.sasl_mechanism:
            return "SASL_SSL"
        return "SSL" if self._given("tls_") else "PLAINTEXT"

    @property
    def login_expires(self) -> bool:
        """Whether it logs in with a token, which is renewed while the daemon runs."""
        return self.sasl_mechanism in ("OAUTHBEARER", "AWS_MSK_IAM")

    @property
    def codec(self) -> str:
        """`compression`, with its default filled in. Only some tiers of Event Hubs take any."""
        return self.compression or ("none" if _EVENT_HUBS.search(self.bootstrap_servers) else "lz4")

    def _given(self, *prefixes: str) -> list[str]:
        return [
            name
            for name, field in type(self).model_fields.items()
            if name.startswith(prefixes)
            and getattr(self, name) != field.get_default(call_default_factory=True)
        ]

    @model_validator(mode="after")
    def _nothing_is_ignored(self) -> Self:
        """A security setting that had no effect would leave its user wrongly at ease."""
        mechanism, protocol = self.sasl_mechanism, self.protocol
        for unused, prefixes, reason in [
            ("SSL" not in protocol, ["tls_"], "kafka.security_protocol SSL or SASL_SSL"),
            (not mechanism, ["sasl_", "oauth_"], "kafka.sasl_mechanism"),
            ("SASL" not in protocol, ["sasl_"], "kafka.security_protocol SASL_SSL"),
            (
                mechanism != "OAUTHBEARER",
                ["oauth_", "sasl_extensions"],
                "kafka.sasl_mechanism OAUTHBEARER",
            ),
            (not self.oauth_token_url, ["oauth_scope"], "kafka.oauth_token_url"),
            (not self.tls_cert_file, ["tls_key_"], "kafka.tls_cert_file"),
            (not self.tls_key_file, ["tls_cert_file"], "kafka.tls_key_file"),
        ]:
            if unused and (names := self._given(*prefixes)):
                raise ValueError(f"kafka.{names[0]} needs {reason}")
        for secret in ("tls_key_password", "sasl_password"):
            if len(self._given(secret)) > 1:
                raise ValueError(f"give kafka.{secret} or kafka.{secret}_file, not both")
        return self

    @model_validator(mode="after")
    def _login_is_complete(self) -> Self:
        mechanism = self.sasl_mechanism
        if "SASL" in self.protocol and not mechanism:
            raise ValueError(f"kafka.security_protocol {self.protocol} needs kafka.sasl_mechanism")
        if mechanism == "OAUTHBEARER" and len(self._given("oauth_token_")) != 1:
            raise ValueError("OAUTHBEARER needs kafka.oauth_token_file or kafka.oauth_token_url")
        iam = mechanism == "AWS_MSK_IAM"
        if iam and (self.client, self.protocol) != ("kafka-python", "SASL_SSL"):
            raise ValueError("AWS_MSK_IAM needs kafka.client kafka-python, and SASL_SSL")
        by_password = mechanism and not iam and not self.oauth_token_file
        if by_password and not (self.sasl_username and self._given("sasl_password")):
            raise ValueError(
                f"{mechanism} needs kafka.sasl_username, and kafka.sasl_password_file"
                " or the environment variable QUESIFT_KAFKA__SASL_PASSWORD"
            )
        if self.oauth_token_url and not self.oauth_token_url.startswith("https://"):
            raise ValueError(
                "kafka.oauth_token_url is sent a secret, so it must start with https://"
            )
        if self.oauth_token_url and not _PLAIN_URL.fullmatch(self.oauth_token_url):
            raise ValueError(
                "kafka.oauth_token_url may hold no login and no space. Give the client's id and"
                " secret as kafka.sasl_username and its password"
            )
        return self

    @model_validator(mode="after")
    def _transactions_are_fenced(self) -> Self:
        """Older requests do not name the member, so a former owner's commit would be accepted."""
        version = self.broker_version and tuple(map(int, self.broker_version.split(".")))
        if self.delivery == "exactly_once" and version and version < (2, 5):
            raise ValueError("exactly_once needs Kafka 2.5 or later. Raise kafka.broker_version")
        return self
