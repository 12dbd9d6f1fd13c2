"""Where the pinned Codex is installed, and how it takes its settings as flags."""

import json
from collections.abc import Mapping
from pathlib import Path

from codex_cli_bin import bundled_codex_path, bundled_package_dir


def path() -> str:
    return str(bundled_codex_path())


def folder() -> Path:
    return Path(bundled_package_dir())


def as_arguments(flags: Mapping[str, object]) -> list[str]:
    return [part for key, value in flags.items() for part in ("-c", f"{key}={_toml(value)}")]


def _toml(value: object) -> str:
    if isinstance(value, dict):
        return "{" + ",".join(f"{_toml(key)}={_toml(inner)}" for key, inner in value.items()) + "}"
    if isinstance(value, list):
        return "[" + ",".join(map(_toml, value)) + "]"
    return json.dumps(value, ensure_ascii=False)
