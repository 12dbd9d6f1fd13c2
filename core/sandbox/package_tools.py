"""What package tools need in a sandbox: caches that they can write, and the machine's way to the network.

Commands write the caches, so Carryon runs nothing from them, and follows no link in them.
"""

import contextlib
import os
import re
from dataclasses import dataclass
from pathlib import Path

from config.settings import Project, Settings
from core.agents.types import Access
from core.sandbox import shared_folder
from core.sandbox.untrusted_files import resolved

PROXY_VARIABLES = tuple(
    spelling for name in ("ALL_PROXY", "HTTP_PROXY", "HTTPS_PROXY", "NO_PROXY") for spelling in (name, name.lower())
)
CERTIFICATE_VARIABLES = (
    *("SSL_CERT_DIR", "SSL_CERT_FILE", "CURL_CA_BUNDLE", "GIT_SSL_CAINFO", "NODE_EXTRA_CA_CERTS"),
    "REQUESTS_CA_BUNDLE",
)
# This matches the lines of an .npmrc that name a registry, unless the address could hold a password or a token.
_NPM_REGISTRY = re.compile(r"(?m)^[ \t]*((?:@[\w.-]+:)?registry[ \t]*=[ \t]*[\"']?https?://[^\s@?$]+)[ \t]*$")


@dataclass(frozen=True)
class Cache:
    name: str
    variable: str
    usual: str
    """The tool uses this folder in the home folder, unless it is told otherwise."""
    read_by_builds: bool = False
    """A build takes its dependencies from there, so a project that cannot download them again keeps that folder."""
    settings: tuple[str, ...] = ()
    """The tool looks for these files in the same folder, so they are linked to the user's own."""


CACHES = (
    Cache("pip", "PIP_CACHE_DIR", ".cache/pip"),
    Cache("uv", "UV_CACHE_DIR", ".cache/uv"),
    Cache("poetry", "POETRY_CACHE_DIR", ".cache/pypoetry", read_by_builds=True),
    Cache("npm", "npm_config_cache", ".npm"),
    Cache("yarn", "YARN_CACHE_FOLDER", ".cache/yarn", read_by_builds=True),
    Cache("yarn-global", "YARN_GLOBAL_FOLDER", ".yarn/berry", read_by_builds=True),
    Cache("pnpm", "PNPM_HOME", ".local/share/pnpm", read_by_builds=True),
    Cache("corepack", "COREPACK_HOME", ".cache/node/corepack", read_by_builds=True),
    Cache("bun", "BUN_INSTALL_CACHE_DIR", ".bun/install/cache", read_by_builds=True),
    Cache("deno", "DENO_DIR", ".cache/deno", read_by_builds=True),
    Cache("cargo", "CARGO_HOME", ".cargo", read_by_builds=True, settings=("config.toml", "config", "credentials.toml")),
    Cache("go", "GOPATH", "go", read_by_builds=True),
    Cache("go-build", "GOCACHE", ".cache/go-build"),
    Cache(
        "gradle",
        "GRADLE_USER_HOME",
        ".gradle",
        read_by_builds=True,
        settings=("init.gradle", "init.d", "gradle.properties"),
    ),
    Cache("composer", "COMPOSER_CACHE_DIR", ".cache/composer"),
    Cache("nuget", "NUGET_PACKAGES", ".nuget/packages", read_by_builds=True),
)


def cache_folder(settings: Settings, name: str) -> Path:
    return settings.shared_with(name) / "caches"


def set_up(settings: Settings, name: str, access: Access) -> dict[str, str]:
    """Create what the project's package tools need, and return the variables that lead them to it."""
    project = settings.projects[name]
    variables = _network_variables(project, may_ask=settings.approvers(project) != "never")
    if project.writable:
        variables |= _caches(project, cache_folder(settings, name), access)
    return variables | _npm_registries(settings.shared_with(name) / "npmrc", access)


def _network_variables(project: Project, may_ask: bool) -> dict[str, str]:
    """A project that only an approval can give the network is not shown a proxy's password."""
    certificates, proxies = (
        {name: os.environ[name] for name in names if name in os.environ}
        for names in (CERTIFICATE_VARIABLES, PROXY_VARIABLES)
    )
    if project.network:
        return certificates | proxies
    if project.download_hosts:
        return certificates  # The agent names its own proxy, which uses the machine's.
    return certificates | {name: value for name, value in proxies.items() if "@" not in value} if may_ask else {}


def _caches(project: Project, folder: Path, access: Access) -> dict[str, str]:
    folder.mkdir(exist_ok=True)
    variables, downloads = {}, project.network or project.download_hosts
    for cache in CACHES:
        usual = Path.home() / cache.usual
        chosen = any(map(resolved(usual).is_relative_to, project.writable_roots))
        if chosen or (cache.read_by_builds and not downloads and os.path.exists(usual)):  # noqa: PTH110
            continue
        variables[cache.variable] = str(folder / cache.name)
        for file in (usual / name for name in cache.settings):
            if os.path.exists(file) and not _is_hidden(file, access):  # noqa: PTH110
                _link(file, folder / cache.name)
    return variables


def _link(file: Path, folder: Path) -> None:
    """Link to the file from the folder. A command may have put something else in the place of either."""
    with contextlib.suppress(OSError):
        folder.mkdir()
    with contextlib.suppress(OSError):
        opened = os.open(folder, os.O_RDONLY | os.O_DIRECTORY | os.O_NOFOLLOW)
        try:
            os.symlink(file, file.name, dir_fd=opened)
        finally:
            os.close(opened)


def _npm_registries(copy: Path, access: Access) -> dict[str, str]:
    """The user's .npmrc is hidden for its tokens, but it also names their mirror. Commands get that part alone."""
    own = Path.home() / ".npmrc"
    try:
        lines = _NPM_REGISTRY.findall(own.read_text("utf-8-sig")) if _is_hidden(own, access) else []
    except (OSError, ValueError):
        return {}
    if not lines:
        return {}
    shared_folder.write(copy, lines)
    return {"npm_config_userconfig": str(copy)}


def _is_hidden(path: Path, access: Access) -> bool:
    return any(map(resolved(path).is_relative_to, access.hidden))
