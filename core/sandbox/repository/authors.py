"""Making the person who asked the author of each commit, whichever agent runs git and however it does so.

A thread's variables cannot change while it is loaded. So they only tell git to read one more config file, which belongs
to the working folder, and which is replaced before each turn that may write there. Commands cannot change these files.

| File | Holds |
|---|---|
| `PERSON` | The person's name and address |
| `FOLDER-PERSON` | Its own name, and rules that include `PERSON` in the project's repositories only |
| `FOLDER` | A copy of that, for the owner of the latest turn. The variables name this file |

As it starts, a command's shell changes over from `FOLDER` to `FOLDER-PERSON`. A command that goes on in the background
therefore keeps its author when someone else's turn begins. The repositories that tests make in the temporary folder
keep their own authors.
"""

import asyncio
import contextlib
import re
import time
import unicodedata
from collections.abc import Iterable, Mapping
from pathlib import Path

from config.settings import Settings
from core.digest import sha256
from core.sandbox import shared_folder
from core.workspace import git

DOMAIN = "carryon.invalid"
"""Git needs an address, and Carryon knows nobody's. No mail can ever reach this domain."""
MAX_NAME_CHARACTERS = 100
KEEP_DAYS = 30

_COUNT = "GIT_CONFIG_COUNT"
_STAND_IN = {"name": "Carryon", "email": f"carryon@{DOMAIN}"}
"""This is the committer where the machine has no git identity."""
_TRIMMED_BY_GIT = " .,:;\"'\\"


def variables(settings: Settings, project: str, folder: Path, passed_on: Mapping[str, str]) -> dict[str, str]:
    number = _first_free(passed_on)
    return {
        _COUNT: str(number + 1),
        f"GIT_CONFIG_KEY_{number}": "include.path",
        f"GIT_CONFIG_VALUE_{number}": str(_file_of(settings, project, folder)),
    }


def start_up_line(passed_on: Mapping[str, str]) -> str:
    file = f"GIT_CONFIG_VALUE_{_first_free(passed_on)}"
    return f'if [ -r "${{{file}-}}" ] && read -r _ _own <"${file}"; then {file}="${{{file}%/*}}/$_own"; unset _own; fi'


async def switch_to(settings: Settings, project: str, folder: Path, user_id: str, name: str | None) -> None:
    """Make this person the author for the commands that start in `folder` from now on. It may raise OSError."""
    known = await _identity_keys(settings, folder)
    missing = {key: value for key, value in _STAND_IN.items() if f"user.{key}".encode() not in known}
    author = {"name": _for_git(name or "") or user_id, "email": f"{user_id}@{DOMAIN}"}
    identity = [*_section("author", author), *_section("user", missing)]
    places = (folder, *settings.projects[project].writable_roots, *git.stores(folder)[:1])
    await asyncio.to_thread(_write, _file_of(settings, project, folder), sha256(user_id)[:16], identity, places)


async def _identity_keys(settings: Settings, folder: Path) -> list[bytes]:
    """A repository that git cannot read has no identity. Its turn must still start, since only a turn can mend it."""
    own = [f"--git-dir={store}" for store in git.stores(folder)[-1:]]
    words = ("config", "--name-only", "--get-regexp", r"^user\.(name|email)$")
    try:
        return (await git.attempt(settings, *own, *words, seconds=git.HEAD_SECONDS)).output.split()
    except git.NoAnswer:
        return []


def _write(latest: Path, person: str, identity: list[str], places: Iterable[Path]) -> None:
    own = latest.with_name(f"{latest.name}-{person}")
    rules = [f"# {own.name}"]
    for pattern in (_as_pattern(place) + below for place in places for below in ("", "/")):
        rules += _section(f"includeIf {_quoted(f'gitdir:{pattern}')}", {"path": person})
    for file, lines in ((latest.with_name(person), identity), (own, rules), (latest, rules)):
        shared_folder.write(file, lines)
    for file in latest.parent.iterdir():
        with contextlib.suppress(FileNotFoundError):  # Another session may be doing the same.
            if time.time() - file.stat().st_mtime > KEEP_DAYS * 86400:
                file.unlink()


def _file_of(settings: Settings, project: str, folder: Path) -> Path:
    return settings.shared_with(project) / "authors" / sha256(str(folder))[:16]


def _first_free(passed_on: Mapping[str, str]) -> int:
    """The project's `env` may pass on settings for git in the same way, and those must stay."""
    return int(count) if re.fullmatch(r"[0-9]{1,4}", count := passed_on.get(_COUNT, "")) else 0


def _for_git(name: str) -> str:
    """Return the name as one line without hidden characters, or nothing if git would refuse what is left."""
    shown = "".join(it for it in " ".join(name.split()) if it not in "<>" and unicodedata.category(it)[0] != "C")
    return shown[:MAX_NAME_CHARACTERS] if shown[:MAX_NAME_CHARACTERS].strip(_TRIMMED_BY_GIT) else ""


def _section(header: str, values: Mapping[str, str]) -> list[str]:
    return [f"[{header}]", *(f"{key} = {_quoted(value)}" for key, value in values.items())]


def _quoted(text: str) -> str:
    return '"' + re.sub(r'["\\]', r"\\\g<0>", text) + '"'


def _as_pattern(path: Path) -> str:
    """A section's header cannot hold a line break, so a wildcard takes its place."""
    return re.sub(r"[*?[\\]", r"\\\g<0>", str(path)).replace("\n", "?")
