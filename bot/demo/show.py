"""`carryon demo` starts the simulators and the service, prints what happens, and cleans up."""

import asyncio
import contextlib
import os
import re
import signal
import sys
import tempfile
from collections.abc import AsyncIterator, Coroutine, Iterator
from pathlib import Path
from typing import Any

import tomli_w
from rich.console import Console
from rich.padding import Padding
from rich.table import Table
from rich.text import Text

from bot.audit.web.site import Site
from bot.demo.agent import FILES, SUGGESTIONS, Agent
from bot.demo.lark import LarkSimulator, Message
from bot.demo.model import CODE_MODE_MODEL, ScriptedModel, claude_env, codex_config
from bot.demo.page import ChatPage
from bot.demo.service import DidNotStart, Service
from bot.demo.story import CHAT, YOU, CheckFailed, Story
from core.agents import registry

SIMULATED = "Lark and the model are simulated on this machine. Carryon, {agent}, its sandbox and the files are real."
REAL_MODEL = (
    "Only Lark is simulated. This is {agent} with your own login and model, and it changes the real files in {path}."
)

console = Console(highlight=False, markup=False)


async def until_interrupted(playing: Coroutine[None, None, bool], expected: bool) -> bool:
    """Run the demo. Ctrl-C, SIGTERM or a closed terminal starts its clean-up, and a second signal cannot stop that."""
    task = asyncio.create_task(playing)
    for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
        asyncio.get_running_loop().add_signal_handler(number, lambda: task.cancelling() or task.cancel())
    await asyncio.wait([task])
    return expected if task.cancelled() else task.result()


async def play(check: bool, port: int, name: str) -> bool:
    banner = SIMULATED.format(agent=registry.label(name))
    console.print(banner, style="bold")
    with _scratch() as folder:
        workspace, home = folder / "project", folder / "codex"
        workspace.mkdir()
        home.mkdir()
        for file, text in FILES.items():
            (workspace / file).write_text(text)
        agent = Agent(workspace)
        async with ScriptedModel(agent.direct) as model:
            (home / "config.toml").write_text(tomli_w.dumps(codex_config(model.url, CODE_MODE_MODEL)))
            async with _running_service(
                folder, workspace, name, home, claude_env(model.url), delay_seconds=1
            ) as service:
                if not await _perform(agent, service, model):
                    return False
                if not check:
                    service.settings["continuation"]["delay_seconds"] = 10  # This leaves time to try /stop.
                    service.save()
                    await _chat(service, ChatPage(service.lark, YOU, CHAT, banner, SUGGESTIONS, agent.files, port))
    return True


async def on_project(project: Path, port: int, name: str, codex_home: Path) -> bool:
    """This alone gives the service the variables with which the user has set Claude Code's key and provider."""
    own = {key: value for key, value in os.environ.items() if key.startswith(("ANTHROPIC_", "CLAUDE_CODE_"))}
    banner = REAL_MODEL.format(agent=registry.label(name), path=project)
    console.print(banner, style="bold")
    with _scratch() as folder:
        async with _running_service(folder, project, name, codex_home, own, delay_seconds=30) as service:
            await _chat(service, ChatPage(service.lark, YOU, CHAT, banner, ("/status", "/stop", "/help"), port=port))
    return True


@contextlib.contextmanager
def _scratch() -> Iterator[Path]:
    with tempfile.TemporaryDirectory(prefix="carryon-demo-") as folder:
        yield Path(folder).resolve()


@contextlib.asynccontextmanager
async def _running_service(
    folder: Path, project: Path, agent: str, codex_home: Path, env: dict[str, str], delay_seconds: int
) -> AsyncIterator[Service]:
    settings: dict[str, Any] = {
        "admins": [YOU],
        "codex": {"home": str(codex_home)},
        "continuation": {"delay_seconds": delay_seconds},
        "projects": {"demo": {"path": str(project), "agent": agent}},
        "grants": [{"project": "demo", "users": [YOU]}],
    }
    async with LarkSimulator() as lark, Service(folder, lark, settings) as service:
        service.env |= env
        await service.start()
        yield service


async def _perform(agent: Agent, service: Service, model: ScriptedModel) -> bool:
    story = Story(agent, service, model, _narrate, lambda claim: console.print(f"  ✓ {claim}", style="green"))
    for scene in (story.one_continuation, story.failed_test, story.hidden_failure, story.edited_request):
        before = len(service.lark.messages(CHAT))
        try:
            await scene()
        except (CheckFailed, TimeoutError) as error:
            console.print(f"  ✗ {str(error) or 'the scene did not finish'}\n\nCarryon's log:", style="red")
            console.print(service.log.read_text("utf-8"))
            return False
        console.print()
        for message in service.lark.messages(CHAT)[before:]:
            _print(message)
    _narrate("The files that changed, as they now are on disk")
    for name, text in agent.files().items():
        if text != FILES.get(name):
            console.print(f"  {name}", style="cyan")
            console.print(Padding(Text(text.rstrip()), (0, 4), expand=False))
    return True


async def _chat(service: Service, page: ChatPage) -> None:
    async with contextlib.AsyncExitStack() as stack:
        page.audit = (await stack.enter_async_context(Site(service.db))).link
        try:
            await stack.enter_async_context(page)
        except OSError as error:
            raise DidNotStart(f"The chat page cannot listen: {error.strerror}. Choose another --port.") from None
        console.print(f"\nTry it yourself at {page.url}", style="bold", soft_wrap=True)
        console.print(f"What was asked, run and answered is at {page.audit}", soft_wrap=True)
        if first := next(iter(service.lark.messages(CHAT)), None):
            audit = f"{sys.argv[0]} audit show {first.id} --config {service.config_file}"
            console.print(f"For the first request's record, run: {audit}", soft_wrap=True)
        console.print("Ctrl-C ends the demo, and leaves nothing running.")
        assert service.process
        await service.process.wait()
        raise DidNotStart(f"Carryon ended by itself. Its log:\n{service.log.read_text('utf-8')}")


def _narrate(heading: str) -> None:
    console.print(f"\n{heading}", style="bold")


def _print(message: Message) -> None:
    who = Text("  bot  ", style="magenta") if message.from_bot else Text("  you  ", style="cyan")
    edited = " (edited)" if len(message.versions) > 1 and not message.from_bot else ""
    row = Table.grid()
    text = re.sub(r"<at id=[\w-]+></at>", "@you", message.text)
    row.add_row(who, Text("\n".join(filter(None, text.splitlines())) + edited))
    console.print(row)
