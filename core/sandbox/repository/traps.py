"""This module finds and disarms everything that could make git run a program in a folder's repositories.

The owner's `git status` enters every nested repository that the index names, and obeys its config. A command can make
such a repository anywhere, so the whole folder is searched, including ignored parts.
"""

import asyncio
import hashlib
import itertools
import os
import stat
from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from config.settings import Settings
from core.sandbox import untrusted_files
from core.sandbox.repository import config_file, protection
from core.sandbox.untrusted_files import resolved
from core.workspace import git
from core.workspace.git import GitFailed, NoAnswer

SUFFIX = ".disarmed"
FOLDERS_AT_A_TIME = 500
MAX_HOOK_BYTES = 64 * 1024 * 1024


@dataclass(frozen=True)
class Trap:
    """A trap is a hook, a pointer to a git folder elsewhere, or one config setting. It may be the owner's own."""

    path: Path
    content: str
    key: str | None = None

    @property
    def digest(self) -> str:
        return hashlib.sha256(os.fsencode(f"{self.path}\0{self.key}\0{self.content}")).hexdigest()


@dataclass
class Survey:
    roots: Sequence[Path]
    skipped: Collection[str]
    """No command can write in these folders."""
    traps: list[Trap] = field(default_factory=list)
    configs: list[Path] = field(default_factory=list)
    closed: list[Trap] = field(default_factory=list)
    """Git can enter these folders, but the search cannot list them."""

    def walk(self) -> Iterator[None]:
        """Yield after each folder, so that the caller can stop in between."""
        folders = [str(root) for root in self.roots]
        while folders:
            if (folder := folders.pop()) in self.skipped:
                continue
            try:
                with os.scandir(folder) as listing:
                    entries = {entry.name: entry for entry in listing}
                folders += [entry.path for entry in entries.values() if entry.is_dir(follow_symlinks=False)]
                self._examine(folder, entries)
            except (FileNotFoundError, NotADirectoryError):
                pass
            except OSError:
                if os.access(folder, os.X_OK):
                    self.closed.append(Trap(Path(folder), "closed"))
            yield

    def _examine(self, folder: str, entries: dict[str, os.DirEntry[str]]) -> None:
        names = entries.keys()
        if ".git" in names and not entries[".git"].is_dir(follow_symlinks=False):
            self._pointer(Path(folder, ".git"))
        if {"objects", "refs"} <= names or {"HEAD", "commondir"} <= names:
            self._git_folder(folder, entries)

    def _git_folder(self, folder: str, entries: dict[str, os.DirEntry[str]]) -> None:
        names = entries.keys()
        if "commondir" in names:
            self._pointer(Path(folder, "commondir"))
        for name in names & {"config", "config.worktree"}:
            if entries[name].is_file(follow_symlinks=False):
                self.configs.append(Path(folder, name))
            elif not entries[name].is_dir(follow_symlinks=False):
                self._whole(Path(folder, name))
        if "hooks" in names and entries["hooks"].is_dir(follow_symlinks=False):
            self._hooks(Path(folder, "hooks"))
        elif "hooks" in names:
            self._whole(Path(folder, "hooks"))

    def _hooks(self, folder: Path) -> None:
        for hook in folder.iterdir():
            if "." not in hook.name and (hook.is_symlink() or not hook.is_dir()):  # Git's sample hooks have a dot.
                self._whole(hook)

    def _pointer(self, path: Path) -> None:
        """A pointer is safe if it leads, through no link, to a place that this search covers."""
        try:
            target = path.parent / git.pointer(path)
        except OSError:
            return self._whole(path)
        real = resolved(target)
        direct = not any(step.is_symlink() for step in (target, *target.parents))
        if not (direct and self._covers(real)):
            self.traps.append(Trap(path, f"{target} {real}"))
        return None

    def _whole(self, path: Path) -> None:
        try:
            mode = path.lstat().st_mode
            data = untrusted_files.read(path, MAX_HOOK_BYTES) if stat.S_ISREG(mode) else b""
        except FileNotFoundError:
            return
        except PermissionError:
            mode, data = 0, b""
        self.traps.append(Trap(path, f"{mode} {hashlib.sha256(data).hexdigest()} {resolved(path)}"))

    async def read_config(self, settings: Settings, path: Path) -> None:
        try:
            values = await config_file.load(settings, path)
        except FileNotFoundError:
            return
        except NoAnswer:
            raise
        except (GitFailed, PermissionError):
            await asyncio.to_thread(self._whole, path)
            return
        await asyncio.to_thread(self._settings, path, values)

    def _settings(self, config: Path, values: config_file.Values) -> None:
        # A submodule's working tree is elsewhere.
        tree = resolved(config.parent / values.get("core.worktree", [".."])[-1])
        for key, value in ((name, it) for name in values for it in values[name]):
            if not (self._covers(tree) if key == "core.worktree" else config_file.harmless(key, value)):
                self.traps.append(Trap(config, value, key))
            # The hooks of the project's own repository are read-only, so a change to them is the owner's.
            if key == "core.hookspath" and config.parent not in git.stores(self.roots[0]):
                for folder in map(resolved, protection.hook_folders(tree / value)):
                    if self._covers(folder) and folder.is_dir():
                        self._hooks(folder)

    def _covers(self, path: Path) -> bool:
        return any(map(path.is_relative_to, self.roots))


async def survey(settings: Settings, folder: Path, skipped: Collection[str] = ()) -> Survey:
    """Search a project's folder, and its git folder if that is elsewhere."""
    elsewhere = (store for store in git.stores(folder)[:1] if not store.is_relative_to(folder))
    found = Survey([folder, *elsewhere], frozenset(skipped))
    walk = found.walk()
    while await asyncio.to_thread(lambda: len([*itertools.islice(walk, FOLDERS_AT_A_TIME)])) == FOLDERS_AT_A_TIME:
        pass
    for path in found.configs:
        await found.read_config(settings, path)
    return found


async def disarm(settings: Settings, path: Path, traps: Iterable[Trap]) -> None:
    """Rename the file. For a config, remove only the settings in `traps`, and keep a copy of the whole original."""
    aside = _free_name(path)
    if unwanted := {(trap.key, trap.content) for trap in traps if trap.key}:
        try:
            values, data = await config_file.load(settings, path), await asyncio.to_thread(config_file.read, path)
            kept = {key: [it for it in values.get(key, ()) if (key, it) not in unwanted] for key, _ in unwanted}
            await config_file.change(settings, path, kept)
            return untrusted_files.create(path.with_name(aside), data)
        except NoAnswer:
            raise
        except (GitFailed, PermissionError):
            pass  # The config cannot be edited, so the whole file is renamed.
    return untrusted_files.rename(path, aside)


def _free_name(path: Path) -> str:
    names = (f"{path.name}{f'.{number}' if number else ''}{SUFFIX}" for number in itertools.count())
    return next(name for name in names if not os.path.lexists(path.with_name(name)))
