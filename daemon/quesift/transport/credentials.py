"""Passwords, certificates and tokens, from wherever the settings say they are."""

import base64
import http.client
import json
import logging
import re
import ssl
import time
import urllib.parse
import urllib.request
from pathlib import Path

from pydantic import SecretStr

from quesift.errors import QuesiftError, SettingsError
from quesift.settings.kafka import KafkaSettings
from quesift.transport.interface import Denied, Unavailable

log = logging.getLogger(__name__)

_RETRY_SECONDS = 10.0
_LONGEST_SECRET = 1 << 16
_BEARER_TOKEN = re.compile(r"[\w.~+/-]+=*", re.ASCII)


class Credentials:
    """Reads every file at once, so that a wrong one is named before any connection is tried."""

    def __init__(self, settings: KafkaSettings) -> None:
        self._settings = settings
        self.password = self._secret("sasl_password", settings.sasl_password)
        self.key_password = self._secret("tls_key_password", settings.tls_key_password)
        self._token = ""
        self._failing = False
        self._renew_at = 0.0
        if "SSL" in settings.protocol:
            self._check_certificates()
        if settings.sasl_mechanism == "OAUTHBEARER":
            self._renew()

    def token(self) -> str:
        """The latest OAuth token that could be had. The clients' own threads call this."""
        if time.monotonic() >= self._renew_at:
            try:
                self._renew()
            except QuesiftError as error:
                # The last one may be good for a while yet, and if not, the broker will say so.
                if not self._failing:
                    log.warning("Going on with the last OAuth token. %s", error)
                self._failing = True
        return self._token

    def _renew(self) -> None:
        if self._settings.oauth_token_file:
            token, source = _read("oauth_token_file", self._settings.oauth_token_file), "file"
            lifetime = 0.0
        else:
            self._renew_at = time.monotonic() + _RETRY_SECONDS
            (token, lifetime), source = self._request_token(), "url"
        if not _BEARER_TOKEN.fullmatch(token := token.strip()):
            raise SettingsError(f"kafka.oauth_token_{source} must give one bare bearer token")
        self._token, self._failing = token, False
        self._renew_at = time.monotonic() + lifetime / 2

    def _secret(self, name: str, given: SecretStr | None) -> str | None:
        if path := getattr(self._settings, f"{name}_file"):
            return _read(f"{name}_file", path)
        return given.get_secret_value() if given else None

    def _check_certificates(self) -> None:
        settings, context = self._settings, self._trust()
        if settings.tls_cert_file:
            try:
                # With no password at all, OpenSSL would ask for one on the terminal.
                password = self.key_password or ""
                context.load_cert_chain(settings.tls_cert_file, settings.tls_key_file, password)
            except (OSError, ValueError) as error:
                raise SettingsError(
                    f"Cannot use kafka.tls_cert_file {settings.tls_cert_file} with "
                    f"kafka.tls_key_file {settings.tls_key_file}: {error}. They must be a PEM "
                    "certificate and its key, and an encrypted key needs kafka.tls_key_password."
                ) from None

    def _trust(self) -> ssl.SSLContext:
        context = ssl.create_default_context()
        if path := self._settings.tls_ca_file:
            try:
                context.load_verify_locations(path)
            except OSError as error:
                raise SettingsError(
                    f"Cannot read PEM certificates from kafka.tls_ca_file {path}: {error}"
                ) from None
        return context

    def _request_token(self) -> tuple[str, float]:
        """The client credentials grant of RFC 6749. Gives the token and its seconds to live."""
        settings = self._settings
        form = {"grant_type": "client_credentials"}
        if settings.oauth_scope:
            form["scope"] = settings.oauth_scope
        login = f"{settings.sasl_username}:{self.password}".encode()
        request = urllib.request.Request(
            str(settings.oauth_token_url), urllib.parse.urlencode(form).encode()
        )
        request.add_unredirected_header(
            "Authorization", f"Basic {base64.b64encode(login).decode()}"
        )
        try:
            with urllib.request.urlopen(
                request, timeout=settings.timeout, context=self._trust()
            ) as response:
                grant = json.loads(response.read(_LONGEST_SECRET))
            return str(grant["access_token"]), float(grant.get("expires_in", 60))
        except (OSError, http.client.HTTPException) as error:
            if getattr(error, "code", None) in (400, 401, 403):
                raise Denied(
                    f"kafka.oauth_token_url refused to grant a token ({error}). Check "
                    "kafka.sasl_username, its password and kafka.oauth_scope."
                ) from None
            raise Unavailable(f"No token from kafka.oauth_token_url: {error}") from None
        except (ValueError, KeyError, TypeError):
            raise Denied("kafka.oauth_token_url did not answer with an access_token") from None


def _read(setting: str, path: Path) -> str:
    """Editors and `echo` add a byte order mark or a line end, which are no part of the secret."""
    try:
        with path.open(encoding="utf-8-sig") as file:
            secret = file.read(_LONGEST_SECRET).rstrip("\n")
    except OSError as error:
        raise SettingsError(f"Cannot read kafka.{setting} {path}: {error.strerror}") from None
    except UnicodeError:
        raise SettingsError(f"kafka.{setting} {path} must be UTF-8 text") from None
    if not secret or "\n" in secret or "\0" in secret:
        raise SettingsError(f"kafka.{setting} {path} must hold the secret alone, on one line")
    return secret
