"""The key, and the checks that the relay makes when it starts."""

from collections.abc import Mapping
from pathlib import Path

from core.agents.claude import environment
from core.agents.claude.relay import checks
from core.agents.claude.setup import Setup
from core.agents.errors import AgentError, CheckFailed


async def diagnose(setup: Setup, env: Mapping[str, str], secret: Path) -> dict[str, str | Exception]:
    found: dict[str, str | Exception] = {}
    try:
        await checks.sandbox_confines(setup, env, secret)
    except AgentError as error:
        return {"login": _login(env), "sandbox": error}
    try:
        trial = await checks.trial(setup, env)
        found["claude"] = f"It starts, with its home at {setup.home}. Its default model is {trial.model}."
        witness = {"witness": "Its hook can write, and Claude Code asks Carryon before each tool call."}
    except (AgentError, OSError) as error:
        found["claude"], witness = error, {}
    return found | {"login": _login(env), "sandbox": "A command runs in it, and cannot read what is hidden."} | witness


def _login(env: Mapping[str, str]) -> str | Exception:
    if variable := next((name for name in environment.KEYS if env.get(name)), None):
        return f"The provider {environment.provider(env)} has its key in {variable}. The key was not tried."
    return CheckFailed(
        "Claude Code has no key.",
        f"Set {' or '.join(environment.KEYS)} here, and wherever `carryon serve` is started.",
    )
