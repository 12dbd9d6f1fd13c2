"""`carryon doctor` runs the checks in order. Each check runs if its own part of the config can be read."""

import asyncio
import contextlib
import re
import shlex
import stat
from collections.abc import AsyncIterator, Iterator
from dataclasses import replace
from pathlib import Path
from typing import TypeVar

from pydantic import BaseModel

from bot.admin import open_store
from bot.lark.api import LarkApi
from bot.setup import CannotSetUp, agent_checks, lark_checks, live, model_check, project_checks
from bot.setup.findings import CheckResult, Status, skipped
from bot.setup.live_chat import Setting
from bot.words import Words
from config import reader
from config.settings import DEFAULT_AGENT, AgentName, Agents, Lark, Settings, Store
from core.agents import registry
from core.sandbox import boundary, shared_folder
from core.traces import tracer
from storage.db import health

S = TypeVar("S", bound=Store)

_BROKEN = "the config has a fault"


class _LarkPart(Store):
    lark: Lark


class _ProjectsAgent(BaseModel):
    agent: AgentName = DEFAULT_AGENT


class _AgentsPart(Agents):
    projects: dict[str, _ProjectsAgent] = {}  # noqa: RUF012, pydantic copies it


async def examine(
    config_file: Path, live_chat: str | None, model: bool, click_seconds: float = 0
) -> AsyncIterator[CheckResult]:
    if live_chat is not None and not re.fullmatch(r"oc_[\w-]+", live_chat):
        raise CannotSetUp(f"--live: {live_chat!r} is not a chat id (oc_…). {live.WHERE_CHAT_IDS_ARE}")
    settings = _read(config_file, Settings)
    for finding in _config(config_file):
        yield finding
    if settings:
        async for finding in project_checks.run(settings, config_file):
            yield finding
    store = settings or _read(config_file, Store)
    yield await asyncio.to_thread(_database, store.place) if store else skipped(_BROKEN, "database")[0]
    async for finding in _agents(config_file, settings, model):
        yield finding
    async for finding in _lark(config_file, settings, live_chat, click_seconds):
        yield finding


def _config(path: Path) -> Iterator[CheckResult]:
    try:
        settings = reader.read(path, Settings)
    except reader.ConfigError as error:
        fix = "Correct the file as that says." if path.exists() else "Run `carryon init`, or pass --config."
        yield CheckResult("config", Status.FAULT, str(error), fix)
    else:
        yield CheckResult("config", Status.OK, f"{path} is valid.")
        if not settings.admins and not any(grant.users or grant.members for grant in settings.grants):
            fix = "Message the bot while `carryon serve` runs, and paste the grant from its refusal into the config."
            yield CheckResult("config", Status.WARNING, "Nobody is granted a project.", fix)
        if needed := boundary.config_folder_is_needed(settings, path):
            found = f"Commands need {needed}, so the config's folder cannot be hidden from them, only the file."
            yield CheckResult("config", Status.WARNING, found, "Move the config into a folder of its own.")
        yield from _projects(settings)
    if path.is_file():
        yield _mode(path)


def _projects(settings: Settings) -> Iterator[CheckResult]:
    if problem := shared_folder.problem(settings):
        yield CheckResult("config", Status.FAULT, problem, shared_folder.FIX)
    if not tracer.SUPPORTED:
        found = "Only on Linux can Carryon measure what a command changed. Here a failed test often holds the work."
        yield CheckResult("traces", Status.WARNING, found, 'Run it on Linux, or set failed_commands = "lenient".')
    for name, project in settings.local_projects.items():
        if project.fault:
            found = f"projects.{name}: {project.fault}."
            yield CheckResult(
                "config", Status.FAULT, found, "Until then this project is disabled, and the others work."
            )
        if exposed := boundary.exposed_credentials(project):
            found = f"{name} has the network, and its commands can read {', '.join(map(str, exposed))}."
            fix = "Name each in the project's hidden_roots, or in its readable_roots if its commands need it."
            yield CheckResult("sandbox", Status.WARNING, found, fix)


def _mode(path: Path) -> CheckResult:
    mode, folder = stat.S_IMODE(path.stat().st_mode), path.resolve().parent
    if mode & 0o066:
        found = f"Other users may read or change the config (mode {mode:04o})."
        return CheckResult("config mode", Status.FAULT, found, f"chmod 600 {shlex.quote(str(path))}")
    if (shared := folder.stat().st_mode) & 0o022 and not shared & stat.S_ISVTX:
        found = "Other users may write the config's folder, and so replace the file."
        return CheckResult("config mode", Status.WARNING, found, f"chmod go-w {shlex.quote(str(folder))}")
    return CheckResult("config mode", Status.OK, f"Only its owner can read it ({mode:04o}).")


async def _agents(config_file: Path, settings: Settings | None, model: bool) -> AsyncIterator[CheckResult]:
    """Check each agent that this host's projects name."""
    names, reason = (settings.agents_in_use, f"no project has the host {settings.here}") if settings else ([], _BROKEN)
    if settings and not settings.projects:
        names = [DEFAULT_AGENT]
    elif not settings and (part := _read(config_file, _AgentsPart)):  # Starting an agent does not need the rest.
        names = sorted({project.agent for project in part.projects.values()}) or [DEFAULT_AGENT]
        settings = Settings.model_construct(**{key: value for key, value in part if key != "projects"})
    if not settings or not names:
        for finding in skipped(reason, *registry.advice(DEFAULT_AGENT).checks, *([model_check.NAME] if model else [])):
            yield finding
        return
    for name in names:
        async for finding in _agent(config_file, settings, model, name):
            yield replace(finding, agent=name)


async def _agent(config_file: Path, settings: Settings, model: bool, name: str) -> AsyncIterator[CheckResult]:
    for finding in (findings := await agent_checks.run(settings, config_file, name)):
        yield finding
    if model and (fault := next((it.check for it in findings if it.status is Status.FAULT), None)):
        yield skipped(f"the {fault} check found a fault", model_check.NAME)[0]
    elif model:
        yield await model_check.run(settings, config_file, name)


def _database(place: Path | str) -> CheckResult:
    try:
        return CheckResult("database", Status.OK, health.check(place))
    except health.Unhealthy as error:
        return CheckResult("database", Status.FAULT, error.cause, error.fix)


async def _lark(
    config_file: Path, settings: Settings | None, live_chat: str | None, click_seconds: float
) -> AsyncIterator[CheckResult]:
    asked_for = ["live"] if live_chat else []
    if not (part := settings or _read(config_file, _LarkPart)):
        for finding in skipped(_BROKEN, "credentials", "bot", "scopes", *asked_for):
            yield finding
        return
    groups = sorted({chat for grant in settings.grants for chat in grant.chats}) if settings else []
    async with contextlib.aclosing(LarkApi(part.lark)) as api:
        yield (signed_in := await lark_checks.credentials(api, part.lark.url))
        if part.lark.transport == "websocket":
            yield await lark_checks.long_connection(part.lark)
        if signed_in.status is not Status.OK:
            for finding in skipped("Carryon cannot sign in", "bot", "scopes", *asked_for):
                yield finding
            return
        yield await lark_checks.bot(api)
        async for finding in lark_checks.scopes(api, groups):
            yield finding
        async for finding in lark_checks.admins(api, settings.admins if settings else ()):
            yield finding
        if live_chat:
            people = [*settings.admins, *(user for it in settings.grants for user in it.users)] if settings else []
            why_no_click, say = _why_no_click(part, click_seconds), Words.of(settings.language if settings else "en")
            setting = Setting(part.lark, [*dict.fromkeys(people)], click_seconds, why_no_click, say)
            async for finding in live.run(api, live_chat, setting):
                yield finding


def _why_no_click(part: Settings | _LarkPart, seconds: float) -> str | None:
    """Lark gives a click to any one of the app's connections, so doctor must be the only one that listens."""
    if part.lark.transport != "websocket":
        return "clicks go to the webhook"
    if part.database:
        return "a service on another host might get it"
    if open_store.is_served(part.data_dir):
        return "the running service might get it. Stop the service to try one"
    return None if seconds else "nobody is at the terminal. Pass --wait SECONDS to try one"


def _read(path: Path, schema: type[S]) -> S | None:
    try:
        return reader.read(path, schema)
    except reader.ConfigError:
        return None
