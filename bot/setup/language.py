"""Choosing the language in which the bot speaks."""

import sys

from bot.setup import prompts

SHOWN = {"en": "English", "zh": "Chinese"}
_NAMES = {"en": "en", "english": "en", "英文": "en", "英语": "en", "zh": "zh", "chinese": "zh", "中文": "zh"}


def choose(given: str | None, brand: str) -> str:
    """`brand` is "feishu", "lark", or the URL of the tenant's API.

    Piped input has no line for this question, so without a terminal the guess is taken.
    """
    guess = "zh" if "feishu" in brand else "en"
    if given or not sys.stdin.isatty():
        return given or guess

    def parse(answer: str) -> str:
        if answer and answer.lower() not in _NAMES:
            raise ValueError("Type en for English, or zh for Chinese.")
        return _NAMES.get(answer.lower(), guess)

    return prompts.ask(f"Should the bot speak English (en) or 中文 (zh)? [{guess}]", parse, "pass --language")
