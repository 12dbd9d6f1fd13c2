"""The interface's `Agent`, for Claude Code."""

import asyncio
import contextlib
import functools
import hashlib
import shlex
import sys
from collections.abc import Mapping, Sequence
from pathlib import Path

from core.agents.base import AgentConfig, AgentHost
from core.agents.claude import doctor, environment, journal, program, tools
from core.agents.claude.connection import ClaudeConnection
from core.agents.claude.home import Home
from core.agents.claude.journal import Journal
from core.agents.claude.sandbox import bubblewrap, project, proxy
from core.agents.claude.sandbox import command as shell_command
from core.agents.claude.setup import Setup
from core.agents.errors import CheckFailed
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
from core.digest import sha256
from core.sandbox import programs, subprocesses
from core.sandbox.subprocesses import DidNotFinish, Ran
from storage.values import Usage


class ClaudeAgent:
    label = "Claude Code"
    guarantees = Guarantees(confines=True, witnessed=True, keeps_turn_ids=True, survives_restart=True)
    lacks = ()
    advice = Advice(("claude", "login", "sandbox", "witness"), "the ANTHROPIC_ variables", environment.KEYS[0])
    efforts = ("low", "medium", "high", "xhigh", "max")
    placeholders = ()

    def __init__(self, config: AgentConfig) -> None:
        self._config = config

    def private_paths(self) -> list[Path]:
        with contextlib.suppress(OSError):  # Only a folder that exists can be hidden.
            self._home.root.mkdir(mode=0o700, parents=True, exist_ok=True)
        return [self._home.root]

    def images_folder(self, thread_id: str) -> Path:
        return self._home.root / "generated_images" / thread_id  # Claude Code generates none.

    async def run_confined(self, access: Access, network: bool, argv: Sequence[str], seconds: float, most: int) -> Ran:
        env = self._commands_env()
        words = await asyncio.to_thread(lambda: bubblewrap.words(bubblewrap.find(env["PATH"]), access, network))
        return await subprocesses.run([*words, *shell_command.AS_A_CHILD, *argv], env, seconds, max_bytes=most)

    async def run_command(self, sandbox: Sandbox, command: str, seconds: float, most: int) -> Ran:
        async def is_listed(host: str) -> bool:
            return proxy.is_listed(host, sandbox.download_hosts)

        env, output = self._commands_env(), shell_command.Output(0, most)
        found = await asyncio.to_thread(bubblewrap.find, env["PATH"])
        tightened = await asyncio.to_thread(project.tightened, sandbox)
        try:
            async with asyncio.timeout(seconds):
                code = await shell_command.run(found, tightened, env, command, is_listed, output)
        except TimeoutError:
            raise DidNotFinish(f"did not finish within {seconds:g} s", bytes(output.last)) from None
        except (OSError, ValueError) as error:
            raise DidNotFinish(f"could not be started: {error}") from None
        return Ran(code, bytes(output.last), "", output.left_out > 0)

    def setup(self, hook: str) -> RuntimeSetup:
        env = environment.of_relay(self._config.settings)
        return RuntimeSetup(env, sha256([repr(self._plan(hook, env)), env, _own_source()]))

    async def process_spec(self, hook: str, socket: Path) -> ProcessSpec:
        env = environment.of_relay(self._config.settings)
        setup = await asyncio.to_thread(self._plan, hook, env)
        argv = (sys.executable, "-P", "-m", "core.agents.claude.relay", f"unix://{socket}", setup.as_argument())
        return ProcessSpec(argv, env, Path("/"))

    def explain_exit(self, output: str) -> str:
        reason = (output.strip().splitlines() or ["it gave no reason"])[-1]
        return f"Claude Code did not start: {reason[:1000]}"

    async def connect(self, runtime_id: int, socket: Path, hook: str, host: AgentHost) -> ClaudeConnection:
        return await ClaudeConnection.open(runtime_id, socket, host)

    def parse_sighting(self, data: bytes) -> Sighting | TornSighting:
        return tools.parse_sighting(data)

    def kind_of(self, tool: str) -> CallKind:
        return tools.kind_of(tool)

    async def read_usage(self, turn: TurnRef, log: str) -> Usage | None:
        return await asyncio.to_thread(journal.usage, Path(log), turn.native_id)

    async def read_newest_turn(self, thread_id: str) -> TurnView | None:
        newest = (await asyncio.to_thread(Journal.read, self._home.journal(thread_id))).newest
        return newest.view(live=False) if newest else None

    def resume_command(self, thread_id: str) -> str:
        """The agent may have written the project's settings, so of the project only CLAUDE.md is read."""
        home = shlex.quote(str(self._home.root))
        variables = f"CLAUDE_CONFIG_DIR={home} CLAUDE_CODE_ADDITIONAL_DIRECTORIES_CLAUDE_MD=1"
        flags = "--add-dir=. --setting-sources=user --strict-mcp-config"
        return f"{variables} {shlex.quote(program.path())} {flags} --resume {thread_id}"

    async def diagnose(self, hook: str, secret: Path) -> dict[str, str | Exception]:
        env = environment.of_relay(self._config.settings)
        try:
            await asyncio.to_thread(program.path)
        except CheckFailed as error:
            return {"claude": error}
        try:
            setup = await asyncio.to_thread(self._plan, hook, env)
        except CheckFailed as error:
            return {"sandbox": error}
        return await doctor.diagnose(setup, env, secret)

    @property
    def _home(self) -> Home:
        return Home(self._config.settings.claude.home)

    def _plan(self, hook: str, env: Mapping[str, str]) -> Setup:
        return Setup(program.path(), bubblewrap.find(env["PATH"]), self._home.root, hook, programs.installed())

    def _commands_env(self) -> dict[str, str]:
        return environment.of_commands(environment.of_relay(self._config.settings))


@functools.cache
def _own_source() -> str:
    """A relay from another release is replaced once it is idle."""
    files = sorted(Path(__file__).parent.rglob("*.py"))
    return hashlib.sha256(b"".join(file.read_bytes() for file in files)).hexdigest()
