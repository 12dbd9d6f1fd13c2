"""The login, and the checks that the service makes when it starts Codex, here on a short-lived Codex."""

from collections.abc import Awaitable, Mapping
from pathlib import Path

from core.agents.codex import checks
from core.agents.codex.launch import Launch
from core.agents.codex.rpc import Caller
from core.agents.errors import AgentError, CheckFailed


async def diagnose(launch: Launch, hook: str, secret: Path) -> dict[str, str | Exception]:
    async with (await launch.completed()).one_shot(mark=str(secret.parent)) as codex:
        return {
            "codex": f"It starts, with its home at {launch.env['CODEX_HOME']}.",
            "login": await _outcome(_login(codex, launch.env)),
            "sandbox": await _outcome(_sandbox(codex, secret)),
            "witness": await _outcome(_witness(codex, hook)),
        }


async def _outcome(check: Awaitable[str]) -> str | Exception:
    try:
        return await check
    except (AgentError, OSError) as error:
        return error


async def _login(codex: Caller, env: Mapping[str, str]) -> str:
    """The provider is not asked whether it still takes the login. A refresh would also replace the runtime's token."""
    login = await codex.call("account/read", refreshToken=False)
    config = (await codex.call("config/read"))["config"]
    provider = config.get("model_provider") or "openai"
    if variable := (config.get("model_providers") or {}).get(provider, {}).get("env_key"):
        if not env.get(variable):
            raise CheckFailed(
                f"The provider {provider} takes its key from {variable}, which is not set.",
                "Set it here, and wherever `carryon serve` is started.",
            )
        return f"The provider {provider} has its key in {variable}. The key was not tried."
    if login["account"]:
        return f"Codex is logged in ({login['account']['type']}). The login was not tried on the provider."
    if login["requiresOpenaiAuth"]:
        raise CheckFailed("Codex is not logged in.", "Run `carryon login`; without a browser, add --device-auth.")
    return f"The provider {provider} needs no login."


async def _sandbox(codex: Caller, secret: Path) -> str:
    await checks.sandbox_confines(codex, secret)
    await checks.features_are_allowed(codex)
    return "A command runs in it, and cannot read what is hidden. Only the allowed features of Codex are on."


async def _witness(codex: Caller, hook: str) -> str:
    await checks.hooks_are_active(codex, hook)
    return "Its hook can write, and Codex has it switched on."
