"""Looking at a working tree with git. A repository can name programs for git to run, so this is done in the sandbox.

Each function raises GitFailed if it cannot tell.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Self

from config.settings import Settings
from core.sandbox.confined import Confined
from core.sandbox.sandboxes import Sandboxes
from core.sandbox.subprocesses import Ran
from core.workspace import git
from core.workspace.git import GitFailed

MAX_DIFF_BYTES = 1_000_000


@dataclass(frozen=True)
class Changes:
    summary: str
    """This is as `git status --short` gives it."""
    diff: str
    cut: bool
    summary_cut: bool = False


@dataclass(frozen=True)
class WorkingTree:
    settings: Settings
    confined: Confined
    seconds: float

    @classmethod
    async def of(cls, sandboxes: Sandboxes, project: str, folder: Path, seconds: float = git.SECONDS) -> Self | None:
        """Return None if the folder is in no repository."""
        if not git.top(folder):
            return None
        access = (await sandboxes.for_project(project, folder)).access
        return cls(sandboxes.config.settings, await sandboxes.proven(replace(access, writable=())), seconds)

    async def changes(self) -> Changes:
        """Return what is not committed."""
        if not (status := await self._status()).output:
            return Changes("", "", cut=False)
        born = await git.head(self.settings, self.confined.access.folder)
        diff = await self._git("diff", "--no-ext-diff", "--no-color", "HEAD" if born else "--cached", *self._shown)
        return Changes(
            status.output.decode(errors="replace"), diff.output.decode(errors="replace"), diff.cut, status.cut
        )

    async def status(self) -> str:
        return (await self._status()).output.decode(errors="replace")

    async def _status(self) -> Ran:
        return await self._git("status", "--short", *self._shown)

    async def merge_base(self, base: str) -> str | None:
        """Return where HEAD branched off from `base`, or None if that names no commit or an unrelated one."""
        if "\0" in base:
            return None
        return (await self._git("merge-base", "--end-of-options", base, "HEAD", may_fail=True)).output.decode().strip()

    async def all_is_saved(self, disposable: Sequence[str] = ()) -> bool:
        """Say whether the folder holds nothing that its branch does not.

        An ignored file may be someone's work too, unless it is in a folder with one of the `disposable` names.
        """
        status = ("status", "--porcelain", "--untracked-files=all")
        others = ("--", ".", *(f":(exclude,glob)**/{name}/**" for name in disposable))
        if (await self._git(*status)).output or (await self._git(*status, "--ignored", *others)).output:
            return False
        if (await self._git("symbolic-ref", "HEAD", may_fail=True)).code:
            return False
        # Of a repository within it, the branch has only the id of a commit.
        modes = await self._git("ls-files", "--format=%(objectmode)")
        return not modes.cut and b"160000" not in modes.output

    @property
    def _shown(self) -> list[str]:
        """Git would fail on a hidden file that it tracks."""
        folder, hidden = self.confined.access.folder, self.confined.access.hidden
        return ["--", ".", *(f":(exclude,literal){it.relative_to(folder)}" for it in hidden if folder in it.parents)]

    async def _git(self, *words: str, may_fail: bool = False) -> Ran:
        folder = self.confined.access.folder
        ran = await self.confined.git(
            folder, *git.location(folder), *words, seconds=self.seconds, max_bytes=MAX_DIFF_BYTES
        )
        if ran.code and not may_fail:
            raise GitFailed(ran.errors)
        return ran
