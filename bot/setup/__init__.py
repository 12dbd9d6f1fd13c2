"""This package holds the commands that set Carryon up: `init`, `doctor` and `service`."""


class CannotSetUp(Exception):
    """The set-up cannot continue. The message says why, and how to fix it."""
