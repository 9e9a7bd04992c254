"""The receiving end of systemd's notification protocol."""

import socket
import tempfile
from contextlib import contextmanager, suppress


@contextmanager
def notification_socket(path=None):
    """Yields a value for NOTIFY_SOCKET, and a function that gives every message so far."""
    messages = []

    def received():
        with suppress(BlockingIOError):
            while True:
                messages.append(channel.recv(4096, socket.MSG_DONTWAIT).decode())
        return messages

    # A socket's path has a short limit, which pytest's own folders can pass.
    with (
        tempfile.TemporaryDirectory() as folder,
        socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as channel,
    ):
        path = path or f"{folder}/notify"
        channel.bind(path.replace("@", "\0"))
        yield path, received
