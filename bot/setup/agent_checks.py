"""The checks of the agent, its login, its provider, its sandbox and the witness, on a short-lived runtime."""

import contextlib
import os
import tempfile
from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path

from bot.setup.findings import CheckResult, Status, skipped
from config.settings import DEFAULT_AGENT, Settings
from core.agents import registry
from core.agents.errors import AgentError, CannotStart, CheckFailed
from core.runtime import witness
from core.sandbox.boundary import CannotConfine
from core.sandbox.sandboxes import Sandboxes
from core.workspace.git import GitFailed

NAMES = ("codex", "login", "provider", "sandbox", "witness")
_AGAIN = "Run this again. If it stays so, check Codex's config.toml and the machine's free memory."


@dataclass(frozen=True)
class FixedConfig:
    """These settings were read once, by a command that does not follow the file."""

    settings: Settings
    path: Path


async def run(settings: Settings, config_file: Path) -> list[CheckResult]:
    config = FixedConfig(settings, config_file)
    try:
        with scratch_in(settings.data_dir) as scratch:
            agent = registry.create(
                FixedConfig(settings.model_copy(update={"data_dir": scratch}), config_file), DEFAULT_AGENT
            )
            hook, secret = witness.command(scratch / "witness"), scratch / "secret"
            secret.write_text("Commands may not read this.")
            found = dict(await agent.diagnose(hook, secret))
            if isinstance(found["sandbox"], str):
                found["sandbox"] = (
                    await _sandbox_fault(Sandboxes(config, registry.create(config, DEFAULT_AGENT), None))
                    or found["sandbox"]
                )
            try:
                _check_spool(settings.data_dir / "witness")
                await witness.check_hook(scratch / "witness", agent.setup(hook).env)
            except (CheckFailed, OSError) as error:
                found["witness"] = error
    except (AgentError, OSError) as error:
        return [finding_for(NAMES[0], error), *skipped("Codex does not start", *NAMES[1:])]
    findings = [finding_for(check, outcome) for check, outcome in found.items()]
    return findings + skipped("the login has a fault", *(name for name in NAMES if name not in found))


@contextlib.contextmanager
def scratch_in(real: Path) -> Iterator[Path]:
    """Yield a stand-in for one of Carryon's folders. It lies inside if it can, on the same disk and as protected."""
    try:
        folder = tempfile.TemporaryDirectory(prefix="doctor-", dir=real)
    except OSError:  # It is not there yet, or another check has said what is wrong with it.
        folder = tempfile.TemporaryDirectory(prefix="carryon-doctor-")
    with folder as name:
        yield Path(name).resolve()


async def _sandbox_fault(sandboxes: Sandboxes) -> Exception | None:
    for name, project in sandboxes.config.settings.local_projects.items():
        try:
            if not project.fault:
                await sandboxes.proven(replace(await sandboxes.boundary(name, project.path), writable=()))
        except (CannotConfine, GitFailed) as error:
            return CheckFailed(f"{name}: {error}", "No request runs on this project until that is corrected.")
        except (AgentError, OSError) as error:
            return error
    return None


def _check_spool(folder: Path) -> None:
    if os.path.lexists(folder) and not (folder.is_dir() and os.access(folder, os.W_OK | os.X_OK)):
        raise CheckFailed(f"The witness cannot write to {folder}.", "Make that path a folder that Carryon can write.")


def finding_for(check: str, outcome: str | Exception) -> CheckResult:
    if isinstance(outcome, str):
        return CheckResult(check, Status.OK, outcome)
    if isinstance(outcome, CheckFailed):
        return CheckResult(check, Status.FAULT, outcome.cause, outcome.fix)
    if isinstance(outcome, CannotStart):  # Its message holds the fix.
        return CheckResult(check, Status.FAULT, str(outcome))
    fix = "Free some space, or correct that path's permissions." if isinstance(outcome, OSError) else _AGAIN
    return CheckResult(check, Status.FAULT, f"The check could not be made: {outcome}.", fix)
