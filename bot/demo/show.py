"""`carryon demo` starts the simulators and the service, prints what happens, and cleans up."""

import asyncio
import contextlib
import os
import signal
import sys
import tempfile
from collections.abc import AsyncIterator, Callable, Coroutine, Iterator
from functools import partial
from pathlib import Path
from typing import Any

import tomli_w

from bot.audit.web.site import Site
from bot.demo import cast, suggestions, terminal, words
from bot.demo.agent import Agent
from bot.demo.chats import Chat, Person
from bot.demo.lark import LarkSimulator
from bot.demo.model import CODE_MODE_MODEL, ScriptedModel, claude_env, codex_config
from bot.demo.page import ChatPage
from bot.demo.project import Project
from bot.demo.service import DidNotStart, Service
from bot.demo.story import CheckFailed, Story
from bot.demo.terminal import console
from core.agents import registry

PAGE_DELAY_SECONDS = 5
"""On the page a continuation waits this long, which leaves time to press Stop."""


async def until_interrupted(playing: Coroutine[None, None, bool], expected: bool) -> bool:
    """Run the demo. Ctrl-C, SIGTERM or a closed terminal starts its clean-up, and a second signal cannot stop that."""
    task = asyncio.create_task(playing)
    for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
        asyncio.get_running_loop().add_signal_handler(number, lambda: task.cancelling() or task.cancel())
    await asyncio.wait([task])
    return expected if task.cancelled() else task.result()


async def play(check: bool, port: int, name: str, language: str) -> bool:
    banner = partial(_banner, "scripted", agent=registry.label(name))
    console.print(banner(language), style="bold")
    with _scratch() as folder:
        projects = {key: Project.create(folder / key) for key in cast.PROJECTS}
        settings = cast.scripted_settings({key: project.path for key, project in projects.items()}, name)
        (home := folder / "codex").mkdir()
        agent = Agent(language)
        async with ScriptedModel(agent.direct) as model:
            (home / "config.toml").write_text(tomli_w.dumps(codex_config(model.url, CODE_MODE_MODEL)))
            async with _running_service(folder, settings, language, home, claude_env(model.url)) as service:
                if not await _perform(Story(agent, projects["story"], service, model)):
                    return False
                if not check:
                    service.settings["continuation"]["delay_seconds"] = PAGE_DELAY_SECONDS
                    service.save()
                    await cast.report_bug(service.lark, language)
                    direct = Chat(cast.DIRECT, suggestions.DIRECT, files=projects["demo"].compared)
                    group = Chat(cast.GROUP, suggestions.GROUP, group=True, files=projects["team"].compared)
                    await _chat(service, {"direct": direct, "group": group}, banner, port, agent)
    return True


async def on_project(project: Path, port: int, name: str, codex_home: Path, language: str) -> bool:
    """This alone gives the service the variables with which the user has set Claude Code's key and provider."""
    own = {key: value for key, value in os.environ.items() if key.startswith(("ANTHROPIC_", "CLAUDE_CODE_"))}
    banner = partial(_banner, "own", agent=registry.label(name), path=project)
    console.print(banner(language), style="bold")
    direct, group = Chat(cast.DIRECT, suggestions.OWN_PROJECT), Chat(cast.GROUP, suggestions.OWN_PROJECT, group=True)
    with _scratch() as folder:
        async with _running_service(folder, cast.own_settings(project, name), language, codex_home, own) as service:
            await _chat(service, {"direct": direct, "group": group}, banner, port)
    return True


def _banner(kind: str, language: str, **values: object) -> str:
    return str(words.of(language)["banner"][kind].format(**values))


@contextlib.contextmanager
def _scratch() -> Iterator[Path]:
    with tempfile.TemporaryDirectory(prefix="carryon-demo-") as folder:
        yield Path(folder).resolve()


@contextlib.asynccontextmanager
async def _running_service(
    folder: Path, settings: dict[str, Any], language: str, codex_home: Path, env: dict[str, str]
) -> AsyncIterator[Service]:
    common = {"admins": [cast.YOU], "language": language, "codex": {"home": str(codex_home)}}
    async with LarkSimulator() as lark, Service(folder, lark, common | settings) as service:
        cast.open_group(lark)
        cast.speak(lark, language)
        service.env |= env
        await service.start()
        yield service


async def _perform(story: Story) -> bool:
    lark, language = story.service.lark, story.agent.language
    said = words.of(language)
    for scene in (story.one_continuation, story.failed_test, story.hidden_failure, story.edited_request):
        terminal.heading(said["story"][scene.__name__])
        before = len(lark.messages(cast.STORY_CHAT))
        try:
            await scene()
        except (CheckFailed, TimeoutError) as error:
            console.print(f"  ✗ {str(error) or said['terminal']['unfinished']}", style="red")
            terminal.heading(said["terminal"]["log"])
            console.print(story.service.log.read_text("utf-8"))
            return False
        console.print()
        for message in lark.messages(cast.STORY_CHAT)[before:]:
            terminal.message(message, lark, language)
    terminal.heading(said["terminal"]["files"])
    terminal.changes(story.project)
    return True


async def _chat(
    service: Service, chats: dict[str, Chat], banner: Callable[[str], str], port: int, agent: Agent | None = None
) -> None:
    def speak(language: str) -> None:
        service.settings["language"] = language
        service.save()
        cast.speak(service.lark, language)
        if agent:
            agent.language = language

    page = ChatPage(Person(service.lark, cast.YOU), chats, banner, service.settings["language"], speak, port)
    said = words.of(page.language)["terminal"]
    async with contextlib.AsyncExitStack() as stack:
        page.audit = (await stack.enter_async_context(Site(service.db))).link
        try:
            await stack.enter_async_context(page)
        except OSError as error:
            raise DidNotStart(f"The chat page cannot listen: {error.strerror}. Choose another --port.") from None
        console.print("\n" + said["page"].format(url=page.url), style="bold", soft_wrap=True)
        console.print(said["audit"].format(url=page.audit), soft_wrap=True)
        if first := next(iter(service.lark.messages(cast.STORY_CHAT)), None):
            command = f"{sys.argv[0]} audit show {first.id} --config {service.config_file}"
            console.print(said["record"].format(command=command), soft_wrap=True)
        console.print(said["end"])
        assert service.process
        await service.process.wait()
        raise DidNotStart(f"Carryon ended by itself. Its log:\n{service.log.read_text('utf-8')}")
