"""Failures that a user can cure. Each is shown as one message, with no traceback."""


class QuesiftError(Exception):
    """The message names the cause and the cure, and holds no secret."""

    exit_status = 1


class SettingsError(QuesiftError):
    """A setting or a command-line argument is wrong."""

    exit_status = 2
