"""The user's Codex config, as Codex itself reads it. Codex is asked again only when one of its files has changed."""

import asyncio
import threading
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from config.settings import Settings
from core.agents.codex import environment, one_shot, program
from core.agents.errors import AgentError, CannotStart

QUIET = {"features.apps": False, "features.plugins": False}
"""Without these, even a short-lived Codex would fetch connectors and plugins."""


@dataclass(frozen=True)
class _Reading:
    config: dict[str, Any]
    files: dict[Path, bytes | None]


_readings: dict[Path, _Reading] = {}
_asking = threading.Lock()


def read(settings: Settings) -> dict[str, Any]:
    """This blocks while Codex is asked, so the service calls it from a thread."""
    home = settings.codex.home
    with _asking:
        files = _readings[home].files if home in _readings else {}
        now = {file: content(file) for file in (home / "config.toml", *files)}
        if now != files:
            with ThreadPoolExecutor(1) as thread:
                reply = thread.submit(asyncio.run, _ask(settings)).result()
            layers = [Path(layer["name"]["file"]) for layer in reply["layers"] if layer["name"].get("file")]
            # What was read before the question counts, so that an edit during it is noticed the next time.
            _readings[home] = _Reading(reply["config"], {file: content(file) for file in layers} | now)
        return _readings[home].config


def content(file: Path) -> bytes | None:
    try:
        return file.read_bytes()
    except OSError:
        return None


async def _ask(settings: Settings) -> Any:
    argv = [program.path(), "app-server", *program.as_arguments(QUIET)]
    try:
        async with one_shot.started(argv, environment.of(settings), Path("/"), program.path()) as codex:
            return await codex.call("config/read", includeLayers=True)
    except AgentError as error:
        raise CannotStart(program.explain_exit(settings.codex.home, str(error))) from error
