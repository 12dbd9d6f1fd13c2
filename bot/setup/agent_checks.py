"""The checks of an agent, its login, its provider, its sandbox and the witness, on a short-lived runtime."""

import contextlib
import os
import tempfile
from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path

from bot.setup.findings import CheckResult, Status, skipped
from config.settings import Settings
from core.agents import registry
from core.agents.errors import AgentError, CannotStart, CheckFailed
from core.runtime import witness
from core.runtime.files import RuntimeFiles
from core.sandbox.boundary import CannotConfine
from core.sandbox.sandboxes import Sandboxes
from core.workspace.git import GitFailed

_AGAIN = "Run this again. If it stays so, check {settings} and the machine's free memory."


@dataclass(frozen=True)
class FixedConfig:
    """These settings were read once, by a command that does not follow the file."""

    settings: Settings
    path: Path


async def run(settings: Settings, config_file: Path, name: str) -> list[CheckResult]:
    config, checks = FixedConfig(settings, config_file), registry.advice(name).checks
    try:
        with scratch_in(settings.data_dir) as scratch:
            agent = registry.create(FixedConfig(settings.model_copy(update={"data_dir": scratch}), config_file), name)
            hook, secret = witness.command(scratch / "witness"), scratch / "secret"
            secret.write_text("Commands may not read this.")
            found = dict(await agent.diagnose(hook, secret))
            if isinstance(found.get("sandbox"), str):
                sandboxes = Sandboxes.of(config, name, registry.create_all(config), None)
                found["sandbox"] = await _sandbox_fault(sandboxes, name) or found["sandbox"]
            try:
                if "witness" in found:
                    _check_spool(RuntimeFiles(settings.data_dir, name).spool)
                    await witness.check_hook(scratch / "witness", agent.setup(hook).env)
            except (CheckFailed, OSError) as error:
                found["witness"] = error
    except (AgentError, OSError) as error:
        found = {checks[0]: error}
    fault = next((check for check, outcome in found.items() if not isinstance(outcome, str)), None)
    reason = f"{registry.label(name)} does not start" if fault == checks[0] else f"the {fault} has a fault"
    findings = [finding_for(check, outcome, name) for check, outcome in found.items()]
    return findings + skipped(reason, *(check for check in checks if check not in found))


@contextlib.contextmanager
def scratch_in(real: Path) -> Iterator[Path]:
    """Yield a stand-in for one of Carryon's folders. It lies inside if it can, on the same disk and as protected."""
    try:
        folder = tempfile.TemporaryDirectory(prefix="doctor-", dir=real)
    except OSError:  # It is not there yet, or another check has said what is wrong with it.
        folder = tempfile.TemporaryDirectory(prefix="carryon-doctor-")
    with folder as name:
        yield Path(name).resolve()


async def _sandbox_fault(sandboxes: Sandboxes, agent: str) -> Exception | None:
    for name, project in sandboxes.config.settings.local_projects.items():
        try:
            if project.agent == agent and not project.fault:
                await sandboxes.proven(replace(await sandboxes.boundary(name, project.path), writable=()))
        except (CannotConfine, GitFailed) as error:
            return CheckFailed(f"{name}: {error}", "No request runs on this project until that is corrected.")
        except (AgentError, OSError) as error:
            return error
    return None


def _check_spool(folder: Path) -> None:
    if os.path.lexists(folder) and not (folder.is_dir() and os.access(folder, os.W_OK | os.X_OK)):
        raise CheckFailed(f"The witness cannot write to {folder}.", "Make that path a folder that Carryon can write.")


def finding_for(check: str, outcome: str | Exception, agent: str) -> CheckResult:
    if isinstance(outcome, str):
        return CheckResult(check, Status.OK, outcome)
    if isinstance(outcome, CheckFailed):
        return CheckResult(check, Status.FAULT, outcome.cause, outcome.fix)
    if isinstance(outcome, CannotStart):  # Its message holds the fix.
        return CheckResult(check, Status.FAULT, str(outcome))
    again = _AGAIN.format(settings=registry.advice(agent).settings)
    fix = "Free some space, or correct that path's permissions." if isinstance(outcome, OSError) else again
    return CheckResult(check, Status.FAULT, f"The check could not be made: {outcome}.", fix)
