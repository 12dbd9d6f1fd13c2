"""The interface's `Agent`, for Codex."""

import asyncio
import os
import shlex
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from core.agents.base import AgentConfig, AgentHost
from core.agents.codex import doctor, environment, history, hooks, incoming, profiles, program, proxy, rollout
from core.agents.codex.connection import CodexConnection
from core.agents.codex.home import Home
from core.agents.codex.launch import Launch
from core.agents.codex.rpc import Incoming, RpcConnection
from core.agents.errors import LeftUnanswered
from core.agents.types import (
    Access,
    Advice,
    CallKind,
    Guarantees,
    ProcessSpec,
    RuntimeSetup,
    Sandbox,
    Sighting,
    TornSighting,
    TurnRef,
    TurnView,
)
from core.sandbox import programs, subprocesses
from core.sandbox.subprocesses import Ran
from core.sandbox.untrusted_files import resolved
from storage.values import Usage

_OWN_PROFILE = "carryon-own"


class CodexAgent:
    label = "Codex"
    guarantees = Guarantees(confines=True, witnessed=True, keeps_turn_ids=True, survives_restart=True)
    lacks = ()
    advice = Advice(("codex", "login", "provider", "sandbox", "witness"), "Codex's config.toml")
    efforts = ("none", "minimal", "low", "medium", "high", "xhigh")
    placeholders = (".agents", ".aws", ".codex", ".git")

    def __init__(self, config: AgentConfig) -> None:
        self._config = config

    def private_paths(self) -> list[Path]:
        return Home.read(self._config.settings).private

    def images_folder(self, thread_id: str) -> Path:
        return resolved(self._home / "generated_images") / thread_id

    async def run_confined(self, access: Access, network: bool, argv: Sequence[str], seconds: float, most: int) -> Ran:
        codex = _sandbox_program({f"permissions.{_OWN_PROFILE}": profiles.permissions(access, network)})
        return await subprocesses.run([*codex, *argv], self._sandbox_env("HOME", "TMPDIR"), seconds, max_bytes=most)

    async def run_command(self, sandbox: Sandbox, command: str, seconds: float, most: int) -> Ran:
        hosts = sandbox.download_hosts
        flags = {
            f"permissions.{_OWN_PROFILE}": profiles.permissions(sandbox.access, sandbox.network, hosts),
            **(proxy.switch(hosts) if hosts else {f"features.{proxy.FEATURE}": False}),
            "shell_environment_policy.inherit": "core",
        }
        return await subprocesses.run_shell(
            _sandbox_program(flags),
            self._sandbox_env(*environment.ALLOWED_VARIABLES),
            command=command,
            folder=sandbox.access.folder,
            variables=profiles.variables(sandbox, self._config.settings),
            seconds=seconds,
            max_bytes=most,
        )

    def setup(self, hook: str) -> RuntimeSetup:
        planned = self._plan(hook)
        return RuntimeSetup(planned.env, planned.sha256)

    async def process_spec(self, hook: str, socket: Path) -> ProcessSpec:
        completed = await (await self._launch(hook)).completed()
        return ProcessSpec(tuple(completed.argv(f"unix://{socket}")), completed.env, completed.cwd)

    def explain_exit(self, output: str) -> str:
        return program.explain_exit(self._home, output)

    async def connect(self, runtime_id: int, socket: Path, hook: str, host: AgentHost) -> CodexConnection:
        connection: CodexConnection | None = None

        async def handle(message: Incoming) -> Any:
            if not connection:
                raise LeftUnanswered  # Codex sends nothing about a thread before we subscribe to it.
            connection.hear(message)
            return await incoming.handle(host, connection.grants, message)

        connection = CodexConnection(runtime_id, await RpcConnection.open(socket, handle), self._config, hook)
        return connection

    def parse_sighting(self, data: bytes) -> Sighting | TornSighting:
        return hooks.parse(data)

    def kind_of(self, tool: str) -> CallKind:
        return hooks.kind_of(tool)

    async def read_usage(self, turn: TurnRef, log: str) -> Usage | None:
        return await asyncio.to_thread(rollout.usage, Path(log), turn.native_id)

    async def read_newest_turn(self, thread_id: str) -> TurnView | None:
        async with (await self._launch(hook="exit 2")).asking() as codex:
            return await history.newest_whole(codex, thread_id)

    def resume_command(self, thread_id: str) -> str:
        return f"CODEX_HOME={shlex.quote(str(self._home))} codex resume {thread_id}"

    async def diagnose(self, hook: str, secret: Path) -> dict[str, str | Exception]:
        with_proxy = any(project.download_hosts for project in self._config.settings.projects.values())
        return await doctor.diagnose(await self._launch(hook), hook, secret, with_proxy)

    @property
    def _home(self) -> Path:
        return self._config.settings.codex.home

    async def _launch(self, hook: str) -> Launch:
        return await asyncio.to_thread(self._plan, hook)

    def _plan(self, hook: str) -> Launch:
        return Launch.plan(self._config.settings, self._config.path, hook)

    def _sandbox_env(self, *names: str) -> dict[str, str]:
        env = {name: os.environ[name] for name in names if name in os.environ}
        return env | {"PATH": programs.search_path(self._config.settings), "CODEX_HOME": str(self._home)}


def _sandbox_program(flags: Mapping[str, object]) -> list[str]:
    """Return the words that run a program in the profile that these flags define."""
    flags = {**flags, "default_permissions": _OWN_PROFILE, "features.use_legacy_landlock": False}
    return [program.path(), "sandbox", *program.as_arguments(flags), "-P", _OWN_PROFILE, "-C", "/", "--"]
