"""`carryon doctor --save` writes the findings in a form that can be attached to a public bug report.

Most findings may hold a path, a name, or the words of a server or a program. So of those, only the status and Lark's
codes are kept. The probes of `--live` say what they found in our own words, which are kept without any id.
"""

import json
import platform
import re
from collections.abc import AsyncIterator
from importlib import metadata
from pathlib import Path

from bot.setup import CannotSetUp, live
from bot.setup.findings import CheckResult
from config import reader
from config.settings import DOMAINS, Settings

_PACKAGES = ("lark-carryon", "lark-oapi", "openai-codex-cli-bin", "claude-agent-sdk")
_LARKS_ERROR = re.compile(r"\(([0-9]{3,10}|no answer): .*", re.DOTALL)
_ID = re.compile(r"\b(ou|on|oc|om|omt|cli)_[\w-]+")


async def saving(findings: AsyncIterator[CheckResult], path: Path, config_file: Path) -> AsyncIterator[CheckResult]:
    """Pass the findings on, and write them to a new file once they are complete."""
    _write(path, "", "x")  # This fails before any message is sent.
    checks = []
    try:
        async for finding in findings:
            checks.append(_public(finding))
            yield finding
    except BaseException:
        path.unlink()  # noqa: ASYNC240, nothing else runs
        raise
    _write(path, json.dumps({**_about(config_file), "checks": checks}, indent=2) + "\n", "w")


def _public(finding: CheckResult) -> dict[str, str | None]:
    error = _LARKS_ERROR.search(finding.found)
    words = finding.found[: error.start() if error else None].strip()
    found = _ID.sub(r"\1_…", words) if finding.check in live.PROBES else None
    code = error[1] if error else None
    return {"check": finding.check, "agent": finding.agent, "status": finding.status, "code": code, "found": found}


def _about(config_file: Path) -> dict[str, object]:
    about: dict[str, object] = {
        "versions": {
            "python": platform.python_version(),
            **{name: it.version for name in _PACKAGES for it in metadata.distributions(name=name)},
        },
        "system": f"{platform.system()} {platform.machine()}",
    }
    try:
        app = reader.read(config_file, Settings).lark
    except reader.ConfigError:
        return about
    return about | {"transport": app.transport, "domain": app.domain if app.domain in DOMAINS else "other"}


def _write(path: Path, text: str, mode: str) -> None:
    try:
        with path.open(mode, encoding="utf-8") as file:
            file.write(text)
    except OSError as error:
        raise CannotSetUp(f"--save: {path} cannot be written ({error.strerror}). Name a new file.") from None
