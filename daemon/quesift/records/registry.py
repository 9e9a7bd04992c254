"""Reads Avro, Protobuf and JSON Schema records with the schemas that a Schema Registry holds."""

import importlib
import time
from typing import Any

from quesift.errors import SettingsError
from quesift.records.batch import Headers
from quesift.records.framing import Decode, Parsed, unframe
from quesift.records.rejection import Reason, RegistryUnavailable, Rejected, Rejection
from quesift.settings.input import RegistrySettings

_NOT_FOUND = (40401, 40402, 40403)  # The registry's codes for a subject, a version and a schema.
_MOST_SCHEMAS = 1000
# Short, because one node of a registry may hear of a new schema a moment after another.
_FORGET_UNKNOWN_AFTER = 1.0


class Registry:
    """Asks for each schema once.

    Confluent's deserialisers are not used: each is for one format, the Protobuf one needs compiled
    classes, and they fetch and parse in one step, where an outage must be told from a bad record.
    """

    def __init__(self, settings: RegistrySettings) -> None:
        try:
            for module in ("confluent_kafka.schema_registry", "fastavro", "google.protobuf"):
                importlib.import_module(module)
        except ImportError:
            raise SettingsError(
                "input.registry.url needs more packages: pip install 'quesift[registry]'"
            ) from None
        self._settings = settings
        self._client: Any = None
        self._decoders: dict[int | str, Decode] = {}
        self._unknown: dict[int | str, tuple[float, Rejection]] = {}
        try:
            self._connect()
        except RegistryUnavailable as error:
            raise SettingsError(str(error)) from None

    def read(self, value: bytes, headers: Headers) -> bytes | Parsed | Rejection:
        """JSON stays text. Raises RegistryUnavailable."""
        try:
            frame = unframe(value, headers)
            if frame is None:
                return value
            decode = self._decoders.get(frame.schema) or self._load(frame.schema)
        except Rejected as fault:
            return fault.rejection
        try:
            return decode(frame.data)
        except Rejected as fault:
            return fault.rejection
        except Exception:
            # The parsers raise whatever damaged bytes lead them to, and may quote those bytes.
            return Rejection(Reason.MALFORMED, f"the record does not fit schema {frame.schema}")

    def _load(self, key: int | str) -> Decode:
        until, rejection = self._unknown.get(key, (0.0, None))
        if rejection and time.monotonic() < until:
            raise Rejected(rejection.reason, rejection.message)
        for cache in (self._decoders, self._unknown):
            if len(cache) >= _MOST_SCHEMAS:
                cache.clear()
        try:
            self._decoders[key] = self._compile(key)
        except Rejected as fault:
            self._unknown[key] = (time.monotonic() + _FORGET_UNKNOWN_AFTER, fault.rejection)
            raise
        return self._decoders[key]

    def _compile(self, key: int | str) -> Decode:
        if isinstance(key, int) and key >= 2**31:
            raise _not_found(key)
        method = "get_schema" if isinstance(key, int) else "get_schema_by_guid"
        schema = self._ask(key, method, key)
        form = None
        if schema.schema_type == "PROTOBUF":
            # A descriptor spares parsing .proto text. The client's cache ignores the format.
            form = "serialized"
            self._client.clear_caches()
            schema = self._ask(key, method, key, fmt=form)

        def lookup(reference: Any) -> Any:
            place = (reference.subject, reference.version)
            return self._ask(key, "get_version", *place, deleted=True, fmt=form).schema

        try:
            if schema.schema_type == "JSON":
                return bytes
            if schema.schema_type == "PROTOBUF":
                from quesift.records.protobuf import protobuf_decoder

                return protobuf_decoder(schema, lookup)
            from quesift.records.avro import avro_decoder

            return avro_decoder(schema, lookup)
        except (RegistryUnavailable, Rejected):
            raise
        except Exception as error:
            raise Rejected(
                Reason.UNKNOWN_SCHEMA, f"schema {key} cannot be used ({type(error).__name__})"
            ) from None

    def _ask(self, key: int | str, method: str, *args: object, **options: object) -> Any:
        from confluent_kafka.schema_registry import SchemaRegistryError

        client = self._client or self._connect()
        try:
            return getattr(client, method)(*args, **options)
        except SchemaRegistryError as error:
            # A bare 404 is a proxy or a wrong address, which says nothing about the schema.
            if error.error_code in _NOT_FOUND:
                raise _not_found(key) from None
            problem = f"answered HTTP {error.http_status_code}"
            if error.http_status_code in (401, 403):
                problem += "; check input.registry.username and its password"
                self._client = None
                client.close()
        except Exception as error:
            # Only the kind is shown, as a server's or a library's words may hold secrets.
            problem = f"gave no usable answer ({type(error).__name__})"
            if "CERTIFICATE_VERIFY_FAILED" in str(error):
                problem = "has a certificate that cannot be verified; check input.registry.ca_file"
        raise RegistryUnavailable(f"the Schema Registry at {self._settings.url} {problem}")

    def _connect(self) -> Any:
        from confluent_kafka.schema_registry import SchemaRegistryClient

        settings = self._settings
        # The daemon does the retrying, so that it stays in its group and says that it waits.
        config = {"url": settings.url, "timeout": settings.timeout, "max.retries": 0}
        files = {
            "ssl.ca.location": settings.ca_file,
            "ssl.certificate.location": settings.certificate_file,
            "ssl.key.location": settings.key_file,
        }
        config |= {option: str(path) for option, path in files.items() if path}
        try:
            if settings.password_file:
                password = settings.password_file.read_text("utf-8-sig").rstrip("\r\n")
            else:
                password = settings.password.get_secret_value() if settings.password else ""
            if settings.username is not None:
                config["basic.auth.user.info"] = f"{settings.username}:{password}"
            self._client = SchemaRegistryClient(config)
        except (OSError, ValueError) as error:
            named = ", ".join(str(p) for p in (settings.password_file, *files.values()) if p)
            cause = getattr(error, "strerror", None) or type(error).__name__
            raise RegistryUnavailable(f"input.registry cannot use {named}: {cause}") from None
        return self._client


def _not_found(key: int | str) -> Rejected:
    return Rejected(Reason.UNKNOWN_SCHEMA, f"the Schema Registry has no schema {key}")
