"""The login, and the checks that the service makes when it starts Codex, here on a Codex of the doctor's own."""

import contextlib
import os
import tempfile
from collections.abc import Awaitable, Iterator
from pathlib import Path

from bot.setup.findings import Finding, Status, skipped
from config.settings import Settings
from core.agents.codex import checks, profiles
from core.agents.codex.launch import Launch
from core.agents.codex.one_shot import Caller
from core.agents.errors import AgentError, CannotStart, CheckFailed
from core.runtime import witness
from core.sandbox.boundary import CannotConfine
from core.sandbox.confined import Confined
from core.workspace.git import GitFailed

NAMES = ("codex", "login", "sandbox", "witness")
_AGAIN = "Run this again. If it stays so, check Codex's config.toml and the machine's free memory."


async def run(settings: Settings, config_file: Path) -> list[Finding]:
    try:
        with _scratch(settings.data_dir) as scratch:
            hook = witness.command(scratch / "witness")
            launch = Launch.plan(settings.model_copy(update={"data_dir": scratch}), config_file, hook)
            async with (await launch.completed()).trial(mark=str(scratch)) as codex:
                return [
                    Finding("codex", Status.OK, f"It starts, with its home at {settings.codex.home}."),
                    await _outcome("login", _login(codex, launch.env)),
                    await _outcome("sandbox", _sandbox(codex, scratch, settings, config_file)),
                    await _outcome("witness", _witness(codex, launch, hook, scratch, settings)),
                ]
    except (AgentError, OSError) as error:
        return [_fault("codex", error), *skipped("Codex does not start", *NAMES[1:])]


@contextlib.contextmanager
def _scratch(data_dir: Path) -> Iterator[Path]:
    """Stands in for the data folder. Inside that, if it can be, so that the same disk is tried."""
    try:
        folder = tempfile.TemporaryDirectory(prefix="doctor-", dir=data_dir)
    except OSError:  # it is not there yet, or the database's check has said what is wrong with it
        folder = tempfile.TemporaryDirectory(prefix="carryon-doctor-")
    with folder as name:
        yield Path(name).resolve()


async def _login(codex: Caller, env: dict[str, str]) -> str:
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


async def _sandbox(codex: Caller, scratch: Path, settings: Settings, config_file: Path) -> str:
    secret = scratch / "secret"
    secret.write_text("Commands may not read this.")
    await checks.sandbox_confines(codex, secret)
    await checks.features_are_allowed(codex)
    for name in (name for name, project in settings.local_projects.items() if not project.fault):
        try:
            await Confined(settings, profiles.as_it_stands(settings, config_file, name)).prove()
        except (CannotConfine, GitFailed) as error:
            raise CheckFailed(f"{name}: {error}", "No request runs on this project until that is corrected.") from None
    return "A command runs in it, and cannot read what is hidden. Only the allowed features of Codex are on."


async def _witness(codex: Caller, launch: Launch, hook: str, scratch: Path, settings: Settings) -> str:
    if _obstructed(spool := settings.data_dir / "witness"):
        raise CheckFailed(f"The witness cannot write to {spool}.", "Make that path a folder that Carryon can write.")
    await checks.hook_can_write(scratch / "witness", launch.env)
    await checks.hooks_are_active(codex, hook)
    return "Its hook can write, and Codex has it switched on."


def _obstructed(folder: Path) -> bool:
    return os.path.lexists(folder) and not (folder.is_dir() and os.access(folder, os.W_OK | os.X_OK))


async def _outcome(check: str, attempt: Awaitable[str]) -> Finding:
    try:
        return Finding(check, Status.OK, await attempt)
    except (AgentError, OSError) as error:
        return _fault(check, error)


def _fault(check: str, error: Exception) -> Finding:
    if isinstance(error, CheckFailed):
        return Finding(check, Status.FAULT, error.cause, error.fix)
    if isinstance(error, CannotStart):  # its message holds the fix
        return Finding(check, Status.FAULT, str(error))
    fix = "Free some space, or correct that path's permissions." if isinstance(error, OSError) else _AGAIN
    return Finding(check, Status.FAULT, f"The check could not be made: {error}.", fix)
