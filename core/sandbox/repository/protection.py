"""Some parts of a repository tell git which programs to run. The sandbox keeps them read-only."""

import asyncio
import contextlib
import os
from pathlib import Path

from config.settings import Settings
from core.sandbox import untrusted_files
from core.sandbox.untrusted_files import resolved
from core.workspace import git
from core.workspace.git import GitFailed

_ITSELF = "./"
_NAMING_FILES = r"^(core\.hookspath|include\.path|includeif\..*\.path)$"


def seal(stores: tuple[Path, ...]) -> None:
    """Create each protected file that is missing, with content that changes nothing.

    The sandbox can protect only what exists. A `commondir` file in particular would send git to another folder for
    its config and hooks.
    """
    common = stores[0]
    if not os.access(common, os.W_OK):  # No command can write there either.
        return
    files = {common / "commondir": _ITSELF, common / "config": "", stores[-1] / "config.worktree": ""}
    for path, content in (files | {common / "config.worktree": ""}).items():
        with contextlib.suppress(FileExistsError):
            untrusted_files.create(path, f"{content}\n".lstrip().encode())
    for store in stores:
        if resolved(store / git.pointer(store / "commondir")) != common:
            raise GitFailed(f"{store / 'commondir'} sends git elsewhere. Read it, and remove it if it is planted")


async def paths(settings: Settings, folder: Path) -> list[Path]:
    """Return what must be read-only in the repository that holds `folder`."""
    if not (top := git.top(folder)) or not (stores := git.stores(folder)):
        return []
    common, own = stores[0], stores[-1]
    configs = [common / "config", common / "config.worktree", own / "config.worktree"]
    found = [*configs, common / "commondir", own / "commondir"]
    if own != common:
        found += [own / "gitdir", common / "worktrees"]  # The second path holds the other worktrees' folders.
    if (top / ".git").is_file():
        found.append(top / ".git")
    hooks, included = await _named_in(settings, [path for path in configs if path.is_file()] or [Path(os.devnull)], top)
    for path in {*hooks, *included}.difference(configs):
        _refuse_links(path, folder)
    included = sorted({*map(resolved, included)})
    for path in (path for path in included if path.is_relative_to(top)):
        with contextlib.suppress(OSError):  # The sandbox cannot cover a missing file in a missing folder.
            untrusted_files.create_folders(path.parent)
    existing = [path for path in found if path.exists()]
    return [*map(resolved, existing), *included, *await asyncio.to_thread(_hook_paths, [common / "hooks", *hooks])]


async def _named_in(settings: Settings, configs: list[Path], top: Path) -> tuple[list[Path], list[Path]]:
    """Return the hook folders and the included files that these configs or the user's own name, unresolved."""
    hooks, named, included, new = set(), set(configs), set(), set(configs)
    while new:  # An included file is read whatever its condition, because a command could make that true later.
        included |= new
        including = [part for path in sorted(included) for part in ("-c", f"include.path={path}")]
        query = ("config", "--null", "--show-origin", "--type=path", "--get-regexp", _NAMING_FILES)
        fields, new = (await git.run(settings, *including, *query)).split("\0"), set()
        for origin, entry in zip(fields[::2], fields[1::2], strict=False):
            key, _, value = entry.partition("\n")
            if origin.startswith("file:") and key == "core.hookspath":
                hooks.add(top / value)
            elif origin.startswith("file:"):
                named.add(path := Path(origin.removeprefix("file:")).parent / value)
                new |= {resolved(path)} - included
    return sorted(hooks), sorted(named)


def _refuse_links(named: Path, folder: Path) -> None:
    """No mount keeps a link in its place, so a command could put a folder of its own there."""
    for step in (named, *named.parents):
        if os.path.islink(step) and (above := resolved(step.parent)).is_relative_to(folder):  # noqa: PTH114, for EACCES
            raise GitFailed(
                f"Git's config names hooks or an included file through the link {above / step.name}, which commands "
                f"could replace. Name {resolved(named)} there instead"
            )


def hook_folders(named: Path) -> list[Path]:
    """Return the folders whose hooks can run. Husky's hooks are in a folder named `_`, and run those of its parent."""
    return [named, named.parent] if named.name == "_" else [named]


def _hook_paths(named: list[Path]) -> list[Path]:
    found = []
    for folder in (resolved(folder) for each in named for folder in reversed(hook_folders(each))):
        found.append(folder)
        with contextlib.suppress(OSError):
            # The sandbox would replace a missing folder with a file, which git could then commit.
            untrusted_files.create_folders(folder)
            found += [resolved(hook) for hook in sorted(folder.iterdir()) if hook.is_symlink()]
    return found
