"""This module changes a repository's read-only config for a command such as `git push -u` or `git branch -m`.

`git.sh` writes the current and the wanted config to two files in the git folder, NAME.old and NAME.new. The answer is
the file NAME.done, or NAME.refused with the reason. Any command could write such a request, so nothing in it is
trusted.
"""

import asyncio
import contextlib
import functools
import os
import re
import shlex
import shutil
import threading
from pathlib import Path

from config.settings import Settings
from core.sandbox import untrusted_files
from core.sandbox.repository import config_file
from core.sandbox.repository.config_file import Values
from core.workspace.git import GitFailed

_SCRIPT = Path(__file__).with_name("git.sh")
_NETWORK_ADDRESS = re.compile(r"(https?|ssh|git)://\w\S*|\w[\w.-]*@\w[\w.-]*:\S+")
_ADVICE = (
    "Here you can change branch tracking and other settings that run no program, and add a remote that has a network "
    "address. For anything else, pass `git -c KEY=VALUE` to the command that needs it, or ask a person."
)


def install(settings: Settings) -> Path | None:
    """Install the script as `git`, and return its folder. Return None if git is not installed."""
    if not (script := _script(os.environ.get("PATH"))):
        return None
    path = settings.shared_dir / "bin" / "git"
    if not path.is_file() or path.read_text("utf-8") != script:
        path.parent.mkdir(exist_ok=True)
        # Several threads may do this at once, so each has a draft of its own.
        (draft := path.with_suffix(f".{threading.get_ident()}")).write_text(script, "utf-8")
        draft.chmod(0o755)
        draft.replace(path)
    return path.parent


@functools.cache
def _script(search_path: str | None) -> str | None:
    real = shutil.which("git", path=search_path)
    return real and _SCRIPT.read_text("utf-8").replace("@GIT@", shlex.quote(real))


async def answer(settings: Settings, store: Path) -> None:
    """Answer the requests that wait in this git folder."""
    for request in await asyncio.to_thread(lambda: [*store.glob("carryon-*.new")]):
        verdict, why = "done", ""
        try:
            await _apply(settings, store / "config", request)
        except FileExistsError:  # Another git process has locked the config for a moment.
            continue
        except (GitFailed, OSError) as error:
            verdict, why = "refused", str(error)
        with contextlib.suppress(OSError):  # The command may have stopped waiting.
            untrusted_files.create(request.with_suffix(f".{verdict}"), why.encode(errors="replace"))
        with contextlib.suppress(OSError):
            untrusted_files.remove(request)


async def _apply(settings: Settings, config: Path, request: Path) -> None:
    old, new, present = [
        await config_file.load(settings, path) for path in (request.with_suffix(".old"), request, config)
    ]
    changes = {key: new.get(key, ()) for key in (*old, *new) if old.get(key) != new.get(key)}
    if refused := [key for key in changes if not allowed(key, changes, present)]:
        raise GitFailed(f"{', '.join(refused[:5])} cannot be changed from inside the sandbox. {_ADVICE}")
    untrusted_files.create(lock := config.with_name("config.lock"), b"")
    try:
        await config_file.change(settings, config, changes)
    finally:
        untrusted_files.remove(lock)


def allowed(key: str, changes: Values, present: Values) -> bool:
    """Return whether a command may make this change to the config that the owner's own git uses.

    A push to a folder runs that folder's hooks, so no change may point git at a folder. Git treats the name of a remote
    that does not exist as a folder.
    """
    section, name, values = key.partition(".")[0], key.rpartition(".")[2], changes[key]
    if section in ("core", "extensions") or name in ("mirror", "push", "pushdefault"):
        return False  # These run nothing, but would break the repository or change what the owner's push does.
    if not all(config_file.harmless(key, value) for value in values or [""]):
        return False
    if name in ("url", "pushurl"):
        is_new = f"{key.removesuffix(name)}url" not in present and bool(values)
        return is_new and (section == "submodule" or all(map(_NETWORK_ADDRESS.fullmatch, values)))
    if name in ("remote", "pushremote"):
        addresses = {**present, **changes}
        return all(it == "." or addresses.get(f"remote.{it}.url") or _NETWORK_ADDRESS.fullmatch(it) for it in values)
    return True
