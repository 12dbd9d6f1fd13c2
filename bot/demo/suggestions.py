"""What the chat page offers to send, in the order in which a new user should try it."""

from collections.abc import Mapping, Sequence

from bot.demo import words
from bot.demo.lark.message import Json

Menu = Mapping[str, Sequence[str]]
"""A menu lists the suggestions of each section. Each is a task, a command, or a command followed by a task."""

_MORE = ("clean", "build", "/plan licence", "serve", "send", "recall")
_COMMANDS = ("/status", "/stop", "/diff", "/review", "/fork", "/help")
DIRECT: Menu = {"first": ("greet", "migrate", "fix"), "more": _MORE, "commands": _COMMANDS}
GROUP: Menu = {**DIRECT, "first": ("colleague", "greet", "migrate")}
OWN_PROJECT: Menu = {"first": ("/ask explain",), "commands": _COMMANDS}


def worded(menu: Menu, language: str) -> list[Json]:
    said = words.of(language)

    def suggestion(entry: str) -> Json:
        parts = entry.split()
        text = " ".join(said["request"].get(part, part) for part in parts)
        return {"key": entry, "text": text, "shows": said["shows"][parts[-1].removeprefix("/")]}

    return [
        {"key": section, "title": said["section"][section], "suggestions": [suggestion(entry) for entry in entries]}
        for section, entries in menu.items()
    ]
