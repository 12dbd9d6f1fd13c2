"""Runs come in here: from a call to a trigger, or from `carryon send`."""
