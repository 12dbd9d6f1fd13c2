"""The demo's own words, in one file for each language. The bot's words are in `bot.words`."""

import functools
import tomllib
from pathlib import Path
from typing import Any

LANGUAGES = ("en", "zh")


@functools.cache
def of(language: str) -> dict[str, Any]:
    return tomllib.loads(Path(__file__).with_name(f"{language}.toml").read_text("utf-8"))
