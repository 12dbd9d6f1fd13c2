"""What a project's commands may read and write. docs/security.md gives the reasons."""

import functools
import os
from collections.abc import Iterable, Iterator
from pathlib import Path

from config.settings import Project, Settings
from core.agents.types import Access
from core.sandbox import package_tools, programs, shared_folder
from core.workspace import git

MAX_HIDDEN = 500
CREDENTIAL_STORES = (
    *(".ssh", ".gnupg", ".netrc", ".authinfo", ".password-store", ".vault-token", ".local/share/keyrings"),
    *("Library/Keychains", ".pgpass", ".my.cnf"),
    # These hold the keys to clouds.
    *(".aws", ".azure", ".aliyun", ".oci", ".kube", ".docker/config.json", ".config/containers/auth.json", ".boto"),
    *(".config/gcloud", ".config/doctl", ".config/rclone", ".s3cfg", ".ossutilconfig", ".tccli", ".terraformrc"),
    *(".terraform.d/credentials.tfrc.json", ".pulumi/credentials.json"),
    # These hold the tokens of forges.
    *(".git-credentials", ".config/git/credentials", ".config/gh", ".config/glab-cli", ".config/hub", ".config/tea"),
    # These hold the tokens of package registries.
    *(".npmrc", ".yarnrc.yml", ".pypirc", ".cargo/credentials", ".cargo/credentials.toml", ".gem/credentials"),
    *(".config/pypoetry/auth.toml", ".local/share/uv/credentials", ".m2/settings.xml", ".m2/settings-security.xml"),
    *(".gradle/gradle.properties", ".nuget/NuGet/NuGet.Config", ".composer/auth.json", ".config/composer/auth.json"),
    *(".cache/huggingface/token", ".cache/huggingface/stored_tokens"),
)
_OTHER_AGENTS = (".codex", ".claude", ".claude.json")


class CannotConfine(Exception):
    """No command may run. The message says why, and what to change."""


def access(
    settings: Settings, config_file: Path, name: str, folder: Path, agents_own: Iterable[Path], visible: set[str]
) -> Access:
    """`folder` is the project's own or a session's worktree. `agents_own` has the agents' logins and conversations.

    Of all projects, only those in `visible` can be read.
    """
    project, stores = settings.projects[name], git.stores(folder)
    own = (folder, *project.writable_roots, package_tools.cache_folder(settings, name))
    writable = (*own, *(stores if project.git_write else ())) if project.writable else ()
    protected = (
        *(settings.shared_dir, *programs.installed(), *programs.start_up_files()),
        *(() if project.git_write else stores),
    )
    return Access(folder, writable, protected, tuple(_hidden(settings, config_file, name, folder, agents_own, visible)))


def _hidden(
    settings: Settings, config_file: Path, name: str, folder: Path, agents_own: Iterable[Path], visible: set[str]
) -> list[Path]:
    project = settings.projects[name]
    others = [other for key, other in settings.local_projects.items() if key not in visible]
    by_default = [
        *(path for other in others for path in (other.path, *git.stores(other.path))),
        *shared_folder.parts_of_others(settings, visible),
        *(() if project.network else credential_stores()),
        *_in_home(_OTHER_AGENTS),
    ]
    by_default = [path for path in by_default if not any(map(path.is_relative_to, project.readable_roots))]
    needed = [folder, *project.folders, *git.stores(folder), *programs.installed(), settings.shared_dir]
    found = {*_all_but((*by_default, *project.hidden_roots), {*needed, *project.readable_roots})}
    found |= {*_all_but(agents_own, {*needed})}
    if len(found := outermost(found.union(secrets(settings, config_file)))) > MAX_HIDDEN:
        raise CannotConfine(
            f"More than {MAX_HIDDEN} paths would have to be hidden from {name}. "
            "Move it out of the hidden folder that holds it, or name that folder in its readable_roots."
        )
    return sorted(found)


def _all_but(paths: Iterable[Path], needed: set[Path]) -> Iterator[Path]:
    """Yield what must be hidden for `paths` to be, while the `needed` paths in them stay readable.

    The sandbox cannot open a part of a hidden folder again, so the neighbours of that part are hidden one by one.
    """
    on_the_way, left = {above for path in needed for above in ancestors(path)}, list(paths)
    while left:
        path = left.pop()
        if path in needed or not os.path.exists(path) or path.is_symlink():  # noqa: PTH110, which raises for EACCES
            continue
        if path in on_the_way and path.is_dir():
            left.extend(path.iterdir())
        else:
            yield path


@functools.lru_cache(maxsize=4096)
def ancestors(path: Path) -> tuple[Path, ...]:
    """Return `path.parents`, which each turn asks of each hidden path, and which pathlib builds afresh each time."""
    return tuple(path.parents)


def outermost(paths: set[Path]) -> set[Path]:
    return {path for path in paths if paths.isdisjoint(ancestors(path))}


def secrets(settings: Settings, config_file: Path) -> list[Path]:
    """Return Carryon's own secrets and records, which no setting makes readable."""
    real = config_file.resolve()
    config = real if config_folder_is_needed(settings, config_file) else real.parent
    return sorted(outermost({settings.data_dir, config, *_database_secrets(settings)}))


def config_folder_is_needed(settings: Settings, config_file: Path) -> Path | None:
    """Return something in the config's folder that commands need, and that keeps it from being hidden whole."""
    projects = (folder for project in settings.local_projects.values() for folder in project.folders)
    inside = f"{config_file.resolve().parent}".rstrip("/") + "/"  # Text is far quicker to compare than paths.
    homes = (table.home for name, table in settings.agents.items() if name in settings.agents_in_use)
    needed = (*projects, *homes, settings.shared_dir, *programs.needed_by_commands())
    return next((path for path in needed if f"{path}/".startswith(inside)), None)


def credential_stores() -> list[Path]:
    return _in_home(CREDENTIAL_STORES)


def exposed_credentials(project: Project) -> list[Path]:
    """Return the credential stores that a project with the network can read, though nobody has chosen that."""
    chosen = (*project.readable_roots, *project.hidden_roots)
    return [path for path in credential_stores() if project.network and not any(map(path.is_relative_to, chosen))]


def _database_secrets(settings: Settings) -> list[Path]:
    """Return the files in which PostgreSQL's client looks for passwords and keys."""
    named = (path for name in ("PGPASSFILE", "PGSERVICEFILE", "PGSSLKEY") if (path := os.environ.get(name)))
    return _in_home([*named, ".pgpass", ".pg_service.conf", ".postgresql"]) if settings.database else []


def _in_home(names: Iterable[str]) -> list[Path]:
    home = Path.home()
    return [(home / name).resolve() for name in names if os.path.exists(home / name)]  # noqa: PTH110
