"""Running a command of Carryon's own in a project's sandbox: git, and the probe that proves the sandbox."""

import os
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from core.agents.base import Agent
from core.agents.errors import CheckFailed
from core.agents.types import Access
from core.sandbox import mounts
from core.sandbox.boundary import CannotConfine
from core.sandbox.subprocesses import MAX_OUTPUT_BYTES, DidNotFinish, Ran
from core.workspace import git
from core.workspace.git import GitFailed

PROBE_SECONDS = 60
SANDBOX_FIX = (
    "On Linux it needs bubblewrap and unprivileged user namespaces: install your distribution's bubblewrap "
    "package, and check the sysctls user.max_user_namespaces and kernel.apparmor_restrict_unprivileged_userns. "
    "A container must allow user namespaces too."
)

# It prints each hidden path that it can open and each protected one that it could write, and then that it is done.
_PROBE = """
for path; do
    if [ "$path" = -- ]; then protected=1
    elif [ -n "$protected" ]; then [ -w "$path" ] && echo "$path"
    elif [ -p "$path" ] || (exec <"$path") 2>/dev/null; then echo "$path"
    fi
done
echo probed
"""
_proven: set[tuple[object, ...]] = set()


@dataclass(frozen=True)
class Confined:
    agent: Agent
    access: Access
    network: bool = False

    async def run(self, argv: Sequence[str], seconds: float, max_bytes: int = MAX_OUTPUT_BYTES) -> Ran:
        return await self.agent.run_confined(self.access, self.network, argv, seconds, max_bytes)

    async def git(self, folder: Path, *words: str, seconds: float, max_bytes: int = MAX_OUTPUT_BYTES) -> Ran:
        options = [*git.OPTIONS, "--no-optional-locks", "-c", "core.quotePath=false", "-C", str(folder)]
        try:
            return await self.run(["git", *options, *words], seconds, max_bytes)
        except DidNotFinish as error:
            raise GitFailed(f"git {error}") from None

    async def prove(self) -> None:
        """See that each hidden path cannot be read, and each protected one cannot be written."""
        rules = mounts.rules(self.access)
        hidden = [*filter(os.path.lexists, map(str, self.access.hidden))]
        protected = [str(path) for path in self.access.protected if rules.get(path) == "read"]
        if (claim := (self.agent.label, *rules.items(), *hidden)) in _proven:
            return
        try:
            ran = await self.run(["/bin/sh", "-c", _PROBE, "probe", *hidden, "--", *protected], PROBE_SECONDS)
        except DidNotFinish as error:
            raise CannotConfine(f"The sandbox's probe {error}.") from None
        *exposed, last = ran.output.decode(errors="replace").splitlines() or [""]
        if last != "probed":
            raise CannotConfine(f"The sandbox cannot start: {ran.errors[-500:]}")
        if exposed:
            raise CannotConfine(f"The sandbox does not protect {', '.join(exposed[:5])} from commands.")
        if len(_proven) > 1000:
            _proven.clear()
        _proven.add(claim)


def reading(secret: Path) -> list[str]:
    """Return a command that tries to read the file. `check_reading` judges what it prints."""
    script = 'if head -c 1 "$0" >/dev/null 2>&1; then echo exposed; else echo confined; fi'
    return ["/bin/sh", "-c", script, str(secret)]


def check_reading(secret: Path, output: str, errors: str) -> None:
    if output.strip() == "exposed":
        raise CheckFailed(f"The sandbox does not hide {secret} from commands.", SANDBOX_FIX)
    if output.strip() != "confined":
        raise CheckFailed(f"The sandbox cannot start: {errors.strip()[-500:]}", SANDBOX_FIX)
