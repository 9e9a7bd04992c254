"""Whether the daemon is alive and ready, as told to HTTP probes and to systemd."""

import logging
import math
import socket
import threading
import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from socketserver import ThreadingMixIn
from wsgiref.simple_server import WSGIRequestHandler, WSGIServer
from wsgiref.types import StartResponse, WSGIApplication, WSGIEnvironment

from prometheus_client import CollectorRegistry, make_wsgi_app

from quesift.errors import QuesiftError
from quesift.monitoring import systemd
from quesift.settings.metrics import split_address

log = logging.getLogger(__name__)

_READY = "ready"


class Health:
    """Written by the loop and read by the HTTP threads.

    Alive means that the loop turns, whatever Kafka does: a restart cures a hung loop, but not
    an absent broker. Ready means that it is also free to score records.
    """

    def __init__(self, timeout: float, clock: Callable[[], float] = time.monotonic) -> None:
        self._timeout = timeout
        self._clock = clock
        self._state = "starting"
        self._last_beat = clock()
        self._watchdog = systemd.watchdog_seconds()
        self._last_ping = -math.inf

    def beat(self) -> None:
        """Call from the loop's own thread, at every turn and during every long wait."""
        self._last_beat = now = self._clock()
        if self._watchdog and now - self._last_ping >= self._watchdog / 4:
            self._last_ping = now
            systemd.notify(WATCHDOG=1)

    def ready(self) -> None:
        """Records can be scored. Cheap enough to repeat at every turn."""
        self._become(_READY, READY=1)

    def waiting(self, cause: str) -> None:
        """Scoring is held up, until `ready`. The cause is shown to whoever probes."""
        # To systemd it has started: a long restore must not run into the limit on start-up.
        self._become(cause, READY=1)

    def stopping(self) -> None:
        """The last checkpoint is under way."""
        self._become("stopping", STOPPING=1)

    def liveness(self) -> tuple[bool, str]:
        """Whether the loop turns, and a line that says so."""
        silence = self._clock() - self._last_beat
        if silence > self._timeout:
            return False, f"the loop has not turned for {silence:.0f} s"
        return True, "alive"

    def readiness(self) -> tuple[bool, str]:
        """Whether records can be scored, and a line that says so."""
        alive, why = self.liveness()
        state = self._state
        return (state == _READY, state) if alive else (False, why)

    def _become(self, state: str, **fields: int) -> None:
        if self._state not in (state, "stopping"):
            self._state = state
            systemd.notify(STATUS=state, **fields)


class _Handler(WSGIRequestHandler):
    # Without it, each client that connects and says nothing would hold a thread for good.
    timeout = 10

    def log_message(self, format: str, *args: object) -> None:
        log.debug(format, *args)


class _Server(ThreadingMixIn, WSGIServer):
    daemon_threads = True
    request_queue_size = 64

    def __init__(self, host: str, port: int) -> None:
        self.address_family = socket.AF_INET6 if ":" in host else socket.AF_INET
        super().__init__((host, port), _Handler)

    def handle_error(self, request: object, client_address: object) -> None:
        log.debug("A request from %s was broken off", client_address, exc_info=True)


def _application(registry: CollectorRegistry, health: Health) -> WSGIApplication:
    metrics: WSGIApplication = make_wsgi_app(registry)
    probes = {"/healthz": health.liveness, "/readyz": health.readiness}

    def respond(environ: WSGIEnvironment, start_response: StartResponse) -> Iterable[bytes]:
        path = environ["PATH_INFO"]
        if path == "/metrics":
            return metrics(environ, start_response)
        if path in probes:
            passed, text = probes[path]()
            status = "200 OK" if passed else "503 Service Unavailable"
        else:
            status, text = "404 Not Found", "quesift serves /metrics, /healthz and /readyz"
        start_response(status, [("Content-Type", "text/plain; charset=utf-8")])
        return [f"{text}\n".encode(errors="replace")]

    return respond


@contextmanager
def serve(listen: str | None, registry: CollectorRegistry, health: Health) -> Iterator[str | None]:
    """Answer /metrics, /healthz and /readyz in the background. Yields the `host:port` taken."""
    if listen is None:
        yield None
        return
    try:
        server = _Server(*split_address(listen))
    except (OSError, UnicodeError) as error:
        raise QuesiftError(
            f"Cannot serve metrics on {listen}: {getattr(error, 'strerror', error)}. Set "
            "metrics.listen to a free port of this machine (port 0 takes any), or to null."
        ) from error
    with server:
        server.set_app(_application(registry, health))
        threading.Thread(target=server.serve_forever, args=(0.25,), daemon=True).start()
        address = f"{listen.rpartition(':')[0]}:{server.server_port}"
        log.info("Serving metrics on http://%s/metrics", address)
        try:
            yield address
        finally:
            server.shutdown()
