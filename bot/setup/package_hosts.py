"""Finding the hosts that this machine's package tools download from. Carryon knows none itself."""

import contextlib
import os
import re
import subprocess
import tomllib
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path
from urllib.parse import urlsplit

from config.hosts import download_host

TIMEOUT_SECONDS = 20
INDEX_VARIABLES = (
    *("PIP_INDEX_URL", "PIP_EXTRA_INDEX_URL", "UV_DEFAULT_INDEX", "UV_INDEX", "UV_INDEX_URL", "UV_EXTRA_INDEX_URL"),
    *("NPM_CONFIG_REGISTRY", "npm_config_registry", "YARN_REGISTRY", "YARN_NPM_REGISTRY_SERVER", "GOPROXY"),
)
# pip's default index keeps its files on a second host, which no setting shows.
_PIP_DEFAULT = (
    "from pip._internal.models.index import PyPI as it; print(it.simple_url, 'https://' + it.file_storage_domain)"
)
_URL = re.compile(r"https?://(?:(?!\\n)[^\s,|'\"])+")


@dataclass(frozen=True)
class Found:
    hosts: list[str]
    unusable: list[str]
    """Each of these says why a host that a tool is set to cannot be listed."""
    variables: list[str]
    """These variables point a tool at its host, so commands need them too. None holds a password."""


def find(search_path: str) -> Found:
    """The tools are asked outside any project, and none of the questions uses the network."""
    variables = [name for name in INDEX_VARIABLES if os.environ.get(name)]
    with ThreadPoolExecutor() as pool:
        said = [*pool.map(lambda ask: ask(search_path), (_pip, _npm, _go))]
    text = "\n".join([*said, *(os.environ[name] for name in variables), *_files()])
    hosts, unusable = [], []
    for name in _host_names(text):
        try:
            hosts.append(download_host(name))
        except ValueError as error:
            unusable.append(str(error))
    without_secrets = [name for name in variables if "@" not in os.environ[name]]
    return Found(sorted(set(hosts)), sorted(set(unusable)), without_secrets)


def _host_names(text: str) -> Iterator[str]:
    for url in _URL.findall(text):
        with contextlib.suppress(ValueError):
            if name := urlsplit(url).hostname:
                yield name


def _pip(search_path: str) -> str:
    listed = _output(["python3", "-m", "pip", "config", "list"], search_path)
    has_own_index = re.search(r"(?m)^(global|install|:env:)\.index-url=", listed)
    default = "" if has_own_index else _output(["python3", "-c", _PIP_DEFAULT], search_path)
    return "\n".join([default, *re.findall(r"(?m)^\S+\.(?:index-url|extra-index-url|find-links)=(.*)", listed)])


def _npm(search_path: str) -> str:
    return _output(["npm", "config", "get", "registry", "--no-update-notifier"], search_path)


def _go(search_path: str) -> str:
    """Go checks each module against a database, which is named by its host, a key, and perhaps a URL."""
    proxies, _, sums = _output(["go", "env", "GOPROXY", "GOSUMDB"], search_path).strip().partition("\n")
    if sums not in ("", "off") and not _URL.search(sums):
        sums = f"https://{sums.partition('+')[0]}"
    return f"{proxies}\n{sums}"


def _files() -> Iterator[str]:
    """Yield the settings of the tools that cannot be asked, and npm's for scoped packages."""
    home = Path.home()
    for name in (".npmrc", ".yarnrc", ".yarnrc.yml"):
        yield from re.findall(r"(?m)^[ \t]*(?:(?:@[\w.-]+:)?registry|npmRegistryServer)\b(.*)", _text(home / name))
    uv = Path(os.environ.get("XDG_CONFIG_HOME") or home / ".config") / "uv" / "uv.toml"
    cargo = Path(os.environ.get("CARGO_HOME") or home / ".cargo") / "config.toml"
    for file in (uv, cargo):
        with contextlib.suppress(ValueError):
            yield from _index_values(tomllib.loads(_text(file)))


def _index_values(value: object, key: str = "") -> Iterator[str]:
    if isinstance(value, dict):
        for name, inner in value.items():
            yield from _index_values(inner, name)
    elif isinstance(value, list):
        for inner in value:
            yield from _index_values(inner, key)
    elif key in ("url", "index", "index-url", "extra-index-url", "registry"):
        yield str(value)


def _text(file: Path) -> str:
    try:
        return file.read_text("utf-8-sig", errors="replace")
    except OSError:
        return ""


def _output(argv: Sequence[str], search_path: str) -> str:
    """A tool that is missing or fails says nothing."""
    env = os.environ | {"PATH": search_path, "GOTOOLCHAIN": "local"}
    try:
        ran = subprocess.run(
            argv, input=b"", capture_output=True, cwd="/", env=env, timeout=TIMEOUT_SECONDS, check=True
        )
    except (OSError, subprocess.SubprocessError):
        return ""
    return ran.stdout.decode(errors="replace")
