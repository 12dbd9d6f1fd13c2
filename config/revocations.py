"""Taking access back from a config file that has an error. A mistake elsewhere must not keep anyone let in."""

import re
import tomllib
from typing import Any

from config.settings import Grant, Settings

_ID = re.compile(r"o[uc]_[\w-]+")


def apply(valid: Settings, valid_text: str, broken_text: str) -> Settings:
    """Return `valid` without the access that its file gave and the broken one does not. Nothing is ever added."""
    if "projects" not in broken_text:  # it is half saved, or no config at all
        return valid
    try:
        lost = _access(tomllib.loads(valid_text)) - _access(tomllib.loads(broken_text))
    except (tomllib.TOMLDecodeError, RecursionError):
        lost = {(None, name) for name in _ids(valid_text) - _ids(broken_text)}

    def keeps(*right: str | None) -> bool:
        return right not in lost and not any((None, name) in lost for name in right)

    def narrowed(grant: Grant, user: str) -> Grant:
        chats = tuple(chat for chat in grant.chats if keeps(grant.project, user, chat))
        return Grant(project=grant.project, users=(user,), chats=chats)

    grants = tuple(narrowed(it, user) for it in valid.grants for user in it.users if keeps(it.project, user))
    admins = tuple(admin for admin in valid.admins if keeps(admin))
    return valid.model_copy(update={"admins": admins, "grants": grants})


def _access(written: dict[str, Any]) -> set[tuple[str | None, ...]]:
    """Return each admin, each project with a user, and each of those pairs with a chat."""
    found: set[tuple[str | None, ...]] = {(admin,) for admin in _ID.findall(str(written.get("admins")))}
    grants, projects = written.get("grants"), written.get("projects")
    for grant in grants if isinstance(grants, list) else [grants]:
        if isinstance(grant, dict) and isinstance(projects, dict) and (name := str(grant.get("project"))) in projects:
            for user in _ID.findall(str(grant.get("users"))):
                found |= {(name, user), *((name, user, chat) for chat in _ID.findall(str(grant.get("chats"))))}
    return found


def _ids(text: str) -> set[str]:
    """In a file that is not even TOML, all that can be told is which ids are still there, outside comments."""
    return {name for line in text.splitlines() for name in _ID.findall(line.partition("#")[0])}
