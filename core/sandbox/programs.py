"""What runs outside the sandbox, and so must be out of every command's reach."""

import functools
import os
import sys
import tempfile
from pathlib import Path

from config.settings import Settings
from core.agents import registry
from core.sandbox.untrusted_files import resolved

_START_UP_FILES = (
    ".bash_login",
    ".bash_profile",
    ".bashrc",
    ".profile",
    ".zlogin",
    ".zprofile",
    ".zshrc",
    ".config/git",
)
# Outside the sandbox, the shell of an agent's hooks reads the first of these, and git the second.
_EVEN_IF_MISSING = (".zshenv", ".gitconfig")


@functools.cache
def installed() -> tuple[Path, ...]:
    """Return the folders of Carryon, its Python and the agents."""
    packages = [Path(__file__).parents[2] / name for name in ("bot", "config", "core", "storage")]
    pythons = (Path(sys.prefix), Path(sys.base_prefix))
    return tuple(path.resolve() for path in (*packages, *pythons, *registry.program_folders()))


@functools.cache
def needed_by_commands() -> list[Path]:
    paths = (*installed(), Path.home(), *temporary_folders(), Path("/etc"), *map(Path, os.get_exec_path()))
    return [path.resolve() for path in paths if path.is_absolute()]


def start_up_files() -> list[Path]:
    """While a command runs, the sandbox puts an empty file in place of a missing one. That would hide `.profile`."""
    existing = (name for name in _START_UP_FILES if os.path.lexists(Path.home() / name))
    return [resolved(Path.home() / name) for name in (*existing, *_EVEN_IF_MISSING)]


@functools.cache
def temporary_folders() -> frozenset[Path]:
    """Return the folders that the commands of every writable project may write."""
    return frozenset(Path(folder).resolve() for folder in ("/tmp", tempfile.gettempdir()))


def search_path(settings: Settings) -> str:
    """Return PATH without the folders in which a command could plant a program, such as a project's `.venv/bin`."""
    projects = (folder for project in settings.local_projects.values() for folder in project.folders)
    return _search_path(os.environ.get("PATH", os.defpath), frozenset((*projects, settings.shared_dir)))


@functools.lru_cache(maxsize=8)
def _search_path(path: str, roots: frozenset[Path]) -> str:
    writable = roots | temporary_folders()

    def safe(folder: Path) -> bool:
        spellings = (folder, resolved(folder))
        return folder.is_absolute() and all(writable.isdisjoint((it, *it.parents)) for it in spellings)

    return os.pathsep.join(entry for entry in path.split(os.pathsep) if safe(Path(entry))) or os.defpath
