"""Proof that the sandbox works on this machine, and that Claude Code obeys our settings. No turn runs without both."""

import asyncio
import tempfile
import uuid
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

from core.agents.claude import environment
from core.agents.claude.home import Home
from core.agents.claude.relay.launch import Launch
from core.agents.claude.relay.process import Json, Process
from core.agents.claude.sandbox import bubblewrap
from core.agents.claude.setup import Setup
from core.agents.errors import CheckFailed, Refused
from core.agents.types import Access
from core.sandbox import confined, subprocesses

PROBE_SECONDS = 30


@dataclass(frozen=True)
class Trial:
    """What Claude Code says of itself when it starts."""

    model: str
    effort: str | None
    models: dict[str, list[str]]


class _Deaf:
    async def hear(self, event: Json) -> None: ...

    async def respond(self, request_id: str, request: Json) -> Json:
        raise Refused


async def sandbox_confines(setup: Setup, env: Mapping[str, str], secret: Path) -> None:
    access = Access(bubblewrap.ROOT, (), (), (secret.parent,))
    words = await asyncio.to_thread(bubblewrap.words, setup.bubblewrap, access, False)
    try:
        ran = await subprocesses.run([*words, *confined.reading(secret)], environment.of_commands(env), PROBE_SECONDS)
    except subprocesses.DidNotFinish as error:
        raise CheckFailed(f"The sandbox's probe {error}.", confined.SANDBOX_FIX) from None
    confined.check_reading(secret, ran.output.decode(errors="replace"), ran.errors)


async def trial(setup: Setup, env: Mapping[str, str]) -> Trial:
    """Start Claude Code as for a turn, and end it again. The model is not called."""
    with tempfile.TemporaryDirectory(prefix="carryon-") as folder:
        home, thread_id = Home(Path(folder)), str(uuid.uuid4())
        home.create(thread_id)
        launch = Launch(home, thread_id, Access(bubblewrap.ROOT, (), (), ()))
        process = await Process.start(setup, env, launch, resume=False, listener=_Deaf())
        await process.end(gently=False)
    model, effort = process.applied["model"], process.applied.get("effort")
    models: dict[str, list[str]] = {}
    for listed in process.greeting["models"]:
        efforts = sorted(listed.get("supportedEffortLevels", ()), key=lambda level: level != effort)
        names = (listed.get("resolvedModel"), listed["value"])
        models |= {name: efforts for name in names if name and name != "default"}
    return Trial(model, effort, models)
