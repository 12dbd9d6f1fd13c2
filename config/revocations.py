"""This module applies the revocations in a config file that has an error.

A permission stays only if a readable part of the broken file still shows it. So a mistake elsewhere in the file neither
blocks a revocation nor locks anyone out.
"""

import os
import re
import tomllib
from collections import Counter
from collections.abc import Iterator
from typing import Any

from config.settings import ENV_PREFIX, Grant, Settings, Trigger

_LONG_STRING = re.compile(r"""("{3}|'{3}).*?\1""", re.DOTALL)
_HEADER = re.compile(r"^(?=[ \t]*(?:\[|[\w.-]+\]))", re.MULTILINE)
"""This also matches a header without its opening bracket, so that the error does not affect the table above it."""
_TRIGGER_KEYS = Trigger.model_fields.keys()
_KEY = re.compile(r"""^(?=[ \t]*[\w"'][\w"'. \t-]*=)""", re.MULTILINE)


def apply(valid: Settings, broken_text: str) -> Settings:
    """Return `valid` without the access that the broken file no longer shows. Nothing is ever added."""
    parts = _readable_parts(broken_text)
    admins = {admin for part in parts for admin in _strings(part.get("admins"))}
    projects = {name for part in parts for table in _tables(part.get("projects")) for name in table}
    shown = {right for part in parts for table in _tables(part.get("grants")) for right in _rights(table)}
    triggers = [table for part in parts for table in _tables(part.get("triggers"))]
    starters = [(it.get("name"), it.get("secret"), it.get("cron")) for it in triggers if it.keys() <= _TRIGGER_KEYS]
    gone = {name for name in valid.projects if name not in projects and not _in_environment("projects", name)}

    def keeps(project: str, user: str | None, chat: str | None = None) -> bool:
        return project not in gone and ((project, user, chat) in shown or _in_environment("grants"))

    def narrowed(grant: Grant) -> Iterator[Grant]:
        def chats_of(user: str | None) -> tuple[str, ...]:
            return tuple(chat for chat in grant.chats if keeps(grant.project, user, chat))

        for user in grant.users:
            if keeps(grant.project, user):
                yield Grant(project=grant.project, users=(user,), chats=chats_of(user))
        if grant.members and (chats := chats_of(None)):
            yield Grant(project=grant.project, chats=chats, members=True)

    return valid.withdrawing(gone).model_copy(
        update={
            "admins": tuple(admin for admin in valid.admins if admin in admins or _in_environment("admins")),
            "grants": tuple(part for grant in valid.grants for part in narrowed(grant)),
            "triggers": tuple(it for it in valid.triggers if _starter(it) in starters or _in_environment("triggers")),
        }
    )


def _readable_parts(text: str) -> list[dict[str, Any]]:
    """Parse the whole file if it is TOML, and otherwise each table and each key above the first table on its own."""
    if whole := _parse(text):
        return [whole]
    top, *tables = _HEADER.split(_LONG_STRING.sub('""', text))
    lines = [(line.partition("=")[0].strip("\"' \t"), line) for line in _KEY.split(top)]
    times = Counter(key for key, _ in lines)
    # If a key is written twice, it is unclear which value is meant.
    keys = [_parse(line) for key, line in lines if times[key] == 1]
    # The header of a table with an error still shows that its project exists.
    return keys + [_parse(table) or _parse(table.partition("\n")[0]) for table in tables]


def _parse(text: str) -> dict[str, Any]:
    try:
        return tomllib.loads(text)
    except (ValueError, RecursionError):
        return {}


def _rights(grant: dict[str, Any]) -> set[tuple[str, str | None, str | None]]:
    """Return each project, user and group chat. None stands for the group's members, or for the user's direct chat."""
    if grant.keys() - Grant.model_fields.keys():  # An unknown key may be meant to disable the grant.
        return set()
    chats = [None, *_strings(grant.get("chats"))]
    users = [*_strings(grant.get("users")), *([None] if grant.get("members") is True else [])]
    return {(str(grant.get("project")), user, chat) for user in users for chat in chats}


def _starter(trigger: Trigger) -> tuple[str, str | None, str | None]:
    """Return what lets a trigger start runs. A secret that was replaced must stop working at once."""
    return trigger.name, trigger.secret.get_secret_value() if trigger.secret else None, trigger.cron


def _strings(value: object) -> list[str]:
    return [item for item in (value if isinstance(value, list) else [value]) if isinstance(item, str)]


def _tables(value: object) -> list[dict[str, Any]]:
    return [item for item in (value if isinstance(value, list) else [value]) if isinstance(item, dict)]


def _in_environment(*key: str) -> bool:
    """Return whether a variable sets this key, its whole table, or a part of it. The file cannot revoke that."""
    wanted = f"{ENV_PREFIX}{'__'.join(key)}__".upper()
    names = (f"{name.upper()}__" for name in os.environ)
    return any(name.startswith(wanted) or wanted.startswith(name) for name in names)
