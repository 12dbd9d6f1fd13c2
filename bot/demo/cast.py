"""The demo's people and chats, and the config that lets them in."""

from pathlib import Path
from typing import Any

from bot.demo import words
from bot.demo.lark import LarkSimulator

YOU, COLLEAGUE, DIRECT, GROUP = "ou_you", "ou_colleague", "oc_demo", "oc_team"
STORY_PERSON, STORY_CHAT = "ou_story", "oc_story"
"""The story has a person, a chat and a project of its own, so that the page opens on fresh ones."""

_GRANTS: dict[str, dict[str, Any]] = {
    "demo": {"users": [YOU]},
    "team": {"chats": [GROUP], "members": True},
    "story": {"users": [STORY_PERSON]},
}
PROJECTS = tuple(_GRANTS)


def scripted_settings(paths: dict[str, Path], agent: str) -> dict[str, Any]:
    return {
        "chat": {"progress_seconds": 5, "join_seconds": 4},
        "continuation": {"delay_seconds": 1},
        "projects": {name: {"path": str(path), "agent": agent, "check": "sh test.sh"} for name, path in paths.items()},
        "grants": [{"project": name, **grant} for name, grant in _GRANTS.items()],
    }


def own_settings(path: Path, agent: str) -> dict[str, Any]:
    return {
        "projects": {"demo": {"path": str(path), "agent": agent}},
        "grants": [{"project": "demo", "users": [YOU], "chats": [GROUP]}],
    }


def open_group(lark: LarkSimulator) -> None:
    lark.is_group[GROUP] = True
    lark.topic_groups.add(GROUP)


async def report_bug(lark: LarkSimulator, language: str) -> None:
    """A colleague begins a topic, without mentioning the bot."""
    await lark.say(words.of(language)["people"]["bug_report"], sender=COLLEAGUE, chat=GROUP, group=True)


def speak(lark: LarkSimulator, language: str) -> None:
    """Give the people their names in this language, and the colleague's message its words."""
    said = words.of(language)["people"]
    lark.names |= {YOU: said["you"], COLLEAGUE: said["colleague"], STORY_PERSON: said["you"]}
    for message in lark.messages(GROUP):
        if message.sender == COLLEAGUE:
            message.versions[:] = [{"text": said["bug_report"]}]
