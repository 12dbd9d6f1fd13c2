"""The login, the provider, and the checks that the service makes when it starts Codex, here on a short-lived Codex."""

import json
from collections.abc import Awaitable
from pathlib import Path

from core.agents.codex import checks, program, proxy
from core.agents.codex.launch import Launch
from core.agents.codex.rpc import Caller
from core.agents.errors import AgentError, CheckFailed
from core.sandbox import subprocesses

PROVIDER_SECONDS = 60
_NETWORK_FIX = (
    "Check the provider's address in Codex's config.toml, and the network. "
    "Codex follows HTTPS_PROXY, and trusts the certificates in SSL_CERT_FILE."
)


async def diagnose(launch: Launch, hook: str, secret: Path, with_proxy: bool) -> dict[str, str | Exception]:
    async with (await launch.completed()).one_shot(mark=str(secret.parent)) as codex:
        login = await _outcome(_login(codex, launch))
        return {
            "codex": f"It starts, with its home at {launch.env['CODEX_HOME']}.",
            "login": login,
            **({"provider": await _outcome(_provider(launch))} if isinstance(login, str) else {}),
            "sandbox": await _outcome(_sandbox(codex, secret, with_proxy)),
            "witness": await _outcome(_witness(codex, hook)),
        }


async def _outcome(check: Awaitable[str]) -> str | Exception:
    try:
        return await check
    except (AgentError, OSError) as error:
        return error


async def _login(codex: Caller, launch: Launch) -> str:
    """The provider is not asked whether it still takes the login. A refresh would also replace the runtime's token."""
    login = await codex.call("account/read", refreshToken=False)
    config = (await codex.call("config/read"))["config"]
    provider = config.get("model_provider") or "openai"
    if variable := (config.get("model_providers") or {}).get(provider, {}).get("env_key"):
        if not launch.env.get(variable) and variable not in launch.login.variables:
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


async def _provider(launch: Launch) -> str:
    """Codex's own doctor uses the proxy and the certificates that a turn would use, and calls no model."""
    argv = [program.path(), "doctor", "--json", "--network-only", *program.as_arguments(launch.flags)]
    try:
        ran = await subprocesses.run(argv, launch.env, PROVIDER_SECONDS)
        found = json.loads(ran.output)["checks"]["network.provider_reachability"]
    except (subprocesses.DidNotFinish, ValueError, KeyError):
        raise CheckFailed("Codex could not say whether its provider answers.", _NETWORK_FIX) from None
    tried = {name: str(result) for name, result in found["details"].items() if name != "reachability mode"}
    said = "; ".join(f"{name}: {result}" for name, result in tried.items()) or found["summary"]
    if found["status"] == "ok":
        return f"It can be reached, and no model was called ({said})."
    # Codex also wants a list of models, which many gateways do not have.
    if any("inference URL" in name and " reachable (" in result for name, result in tried.items()):
        return f"It can be reached, but its address may be wrong ({said}). `doctor --model` tries it."
    raise CheckFailed(f"The model's provider cannot be reached ({said}).", _NETWORK_FIX)


async def _sandbox(codex: Caller, secret: Path, with_proxy: bool) -> str:
    await checks.sandbox_confines(codex, secret)
    await checks.features_are_allowed(codex)
    found = "A command runs in it, and cannot read what is hidden. Only the allowed features of Codex are on."
    return f"{found} {await _other_hosts(codex)}" if with_proxy else found


async def _other_hosts(codex: Caller) -> str:
    if ((await codex.call("configRequirements/read"))["requirements"] or {}).get("network") is not None:
        return "A host that is not in download_hosts gets an approval card of its own."
    return (
        "A host that is not in download_hosts is refused, and the agent can then ask for all hosts at once. "
        f"To be asked about each host, add the line {proxy.REQUIREMENTS_LINE} to {proxy.REQUIREMENTS_FILE}."
    )


async def _witness(codex: Caller, hook: str) -> str:
    await checks.hooks_are_active(codex, hook)
    return "Its hook can write, and Codex has it switched on."
