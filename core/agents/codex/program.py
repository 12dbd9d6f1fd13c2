"""Where the pinned Codex is installed, and how it takes its settings as flags."""

import json
import re
from collections.abc import Mapping
from importlib import metadata
from pathlib import Path

from codex_cli_bin import bundled_codex_path, bundled_package_dir

_COLOUR = re.compile(r"\x1b\[[\d;]*m")
_LOG_LINE = re.compile(r"\d{4}-\S+Z +[A-Z]+ \S+: ")
_PREAMBLE = re.compile(r"^(Error: |failed to (resolve feature override precedence|read configuration layers): )+")
_EXCERPT = re.compile(r"\d* *\|")
_VALUE = re.compile(r'(?<=string )"(?:[^"\\]|\\.)*"?')


def path() -> str:
    return str(bundled_codex_path())


def folder() -> Path:
    return Path(bundled_package_dir())


def version() -> str:
    return metadata.version("openai-codex-cli-bin")


def as_arguments(flags: Mapping[str, object]) -> list[str]:
    return [part for key, value in flags.items() for part in ("-c", f"{key}={_toml(value)}")]


def explain_exit(home: str | Path, output: str) -> str:
    """Lead with Codex's own reason. Its log counts only if it said nothing else, since that has routine warnings.

    The reason reaches the chat, so the lines and values that Codex quotes from its config are left out.
    """
    lines = [line.strip() for line in _COLOUR.sub("", output).splitlines() if line.strip()]
    lines = [line for line in lines if not line.startswith("WARNING:") and "use the bundled bubblewrap" not in line]
    lines = [_VALUE.sub('"…"', line) for line in lines if not _EXCERPT.match(line)]
    said = [line for line in lines if not _LOG_LINE.match(line)] or [_LOG_LINE.sub("", line) for line in lines[-1:]]
    reason = _PREAMBLE.sub("", " ".join(said))[:1000] or "it gave no reason"
    return f"Codex did not start: {reason}\nIts config is {home}/config.toml."


def _toml(value: object) -> str:
    if isinstance(value, dict):
        return "{" + ",".join(f"{_toml(key)}={_toml(inner)}" for key, inner in value.items()) + "}"
    if isinstance(value, list):
        return "[" + ",".join(map(_toml, value)) + "]"
    return json.dumps(value, ensure_ascii=False)
