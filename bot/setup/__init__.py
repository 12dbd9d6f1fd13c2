"""The commands that set Carryon up: `init`, `doctor` and `service`."""


class CannotSetUp(Exception):
    """The message says why, and how to fix it."""
