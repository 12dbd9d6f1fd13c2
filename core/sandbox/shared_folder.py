"""The shared folder holds what commands must read: uploads, worktrees, the script for git, and an agent's skills.

| Path | Holds |
|---|---|
| `projects/ID/files`, `projects/ID/worktrees` | One project's uploads and worktrees |
| `projects/ID/caches` | Its package caches, which its commands write |
| `projects/ID/npmrc` | The registries that the user's hidden `.npmrc` names |
| `projects/ID/shell` | The start-up file that its commands' shell reads |
| `projects/ID/authors` | The git settings that name the author of its commits |
| `worktrees` | The first release's worktrees, which must stay where their threads work |
| `projects/ID/earlier` | A link to each of those that belongs to this project |
| `files` | A link to each of the first release's uploads, because its prompts use these paths |
"""

import os
import tempfile
from collections.abc import Collection, Iterable
from pathlib import Path

from config.settings import Settings

FIX = "Create it for the user who runs Carryon, or set shared_dir to a folder that this user can write."


def problem(settings: Settings) -> str | None:
    """Return why the folder cannot be created or written, or None. Nothing is created."""
    try:
        nearest = next(path for path in (settings.shared_dir, *settings.shared_dir.parents) if os.path.lexists(path))
        tempfile.TemporaryFile(dir=nearest).close()
    except OSError as error:
        return f"{settings.shared_dir}, the folder for uploads and worktrees, cannot be written: {error.strerror}."
    return None


def create(settings: Settings) -> None:
    """Make each project's part in advance, since only a folder that exists can be hidden from the others."""
    settings.shared_dir.mkdir(mode=0o700, parents=True, exist_ok=True)
    for name in settings.local_projects:
        settings.shared_with(name).mkdir(parents=True, exist_ok=True)


def parts_of_others(settings: Settings, visible: Collection[str]) -> list[Path]:
    """Return the folders that belong to no visible project. A project that was removed may have left files too."""
    own = {settings.shared_with(name) for name in visible}
    present = {settings.shared_with(name) for name in settings.local_projects}
    parts = [it for it in settings.shared_dir.glob("projects/*") if it in present or _holds_files(it)]
    earlier = {link.name for part in own for link in part.glob("earlier/*")}
    return [
        *(part for part in parts if part not in own),
        *(folder for folder in settings.shared_dir.glob("worktrees/*") if folder.name not in earlier),
    ]


def _holds_files(folder: Path) -> bool:
    return any(path.is_symlink() or not path.is_dir() for path in folder.rglob("*"))


def write(file: Path, lines: Iterable[str]) -> None:
    """Replace a file in one step, since a command may be reading it."""
    file.parent.mkdir(exist_ok=True)
    with tempfile.NamedTemporaryFile("wb", dir=file.parent, delete=False) as draft:
        draft.writelines(os.fsencode(f"{line}\n") for line in lines)
    Path(draft.name).replace(file)
