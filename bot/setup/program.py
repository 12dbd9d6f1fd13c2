"""This module builds the command that runs this same Carryon again, from any folder and with any PATH."""

import shlex
import shutil
import sys
from pathlib import Path


def argv() -> list[str]:
    """Return the command. Links are not resolved, because a virtualenv is found through its own link to Python."""
    script = Path(sys.argv[0])
    return [str(script.absolute())] if script.name == "carryon" else [sys.executable, "-P", "-m", "bot"]


def typed(*words: str) -> str:
    """Return the command as a person would paste it into this shell."""
    start = argv()
    return shlex.join([*(["carryon"] if start == [shutil.which("carryon")] else start), *words])
