"""Notes and cards share these small pieces of text."""

from bot.words import Words

MAX_LINES = 30
MAX_QUOTE_CHARACTERS = 1000


def listed(lines: list[str], say: Words, most: int = MAX_LINES) -> list[str]:
    return lines if len(lines) <= most else [*lines[:most], say("more", count=len(lines) - most)]


def clip(text: str, most: int = MAX_QUOTE_CHARACTERS) -> str:
    return text if len(text) <= most else text[:most] + "…"


def one_line(text: str) -> str:
    return clip(" ".join(text.split()), 100)


def duration(seconds: float, say: Words) -> str:
    unit, size = next((it for it in (("hours", 3600), ("minutes", 60)) if seconds >= 2 * it[1]), ("seconds", 1))
    return say(f"duration.{unit}", count=round(seconds / size))


def with_owner(text: str, name: str | None, say: Words) -> str:
    return say("status.owner", name=name, text=text) if name else text
