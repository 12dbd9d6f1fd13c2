"""The file that a command's shell reads as it starts, for what a thread's fixed variables cannot say.

Bash and zsh read it, and `sh` does not. Its lines must use only the shell's built-in commands.
"""

import shlex
from collections.abc import Mapping, Sequence
from pathlib import Path

from core.sandbox import shared_folder

# The first leads bash to the file, and the second leads zsh to its folder.
_START_UP_VARIABLES = ("BASH_ENV", "ZDOTDIR")
_USUAL_START_UP = """\
if [ -n "${ZSH_VERSION-}" ]; then
    if [ -r "${ZDOTDIR:-$HOME}/.zshenv" ]; then . "${ZDOTDIR:-$HOME}/.zshenv"; fi
elif [ -r "${BASH_ENV-}" ]; then . "$BASH_ENV"
fi"""


def set_up(folder: Path, lines: Sequence[str], env: Mapping[str, str]) -> dict[str, str]:
    """Write the file if it has any lines, and return the variables that lead a shell to it.

    The file puts those variables back as they are in `env`, so the shells that a command starts are left alone.
    """
    if not lines:
        return {}
    restored = (f"export {it}={shlex.quote(env[it])}" if it in env else f"unset {it}" for it in _START_UP_VARIABLES)
    shared_folder.write(file := folder / ".zshenv", [*restored, _USUAL_START_UP, *lines])
    # A sandbox without the network refuses `getpeername`. An outermost bash then takes itself for a remote shell, and
    # reads ~/.bashrc in place of BASH_ENV.
    return {"BASH_ENV": str(file), "ZDOTDIR": str(folder), "SHLVL": "1"}
