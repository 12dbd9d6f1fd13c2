"""Some settings need a package that Carryon's plain install leaves out."""

import shlex
import sys


def how_to_install(extra: str, requirement: str) -> str:
    """The command names Carryon's own Python, which is seldom on PATH. An environment that uv made has no pip."""
    command = shlex.join([sys.executable, "-m", "pip", "install", requirement])
    return f"Run `{command}`. If you used pipx or uv, install Carryon again with its extra `{extra}` instead."
