"""This is the one rule for who may use a project in a chat. Nothing else in the service reads the grants.

A person may use a project if a grant names them, in the config or in the store. They may also use it in a group whose
members have a grant, if they are a member and no admin has excluded them. The store is read for each decision, so a
change counts at once on every host.
"""

import math
from collections import defaultdict
from collections.abc import Iterable

from config.settings import Grant, Project, Settings
from storage.db.database import Tx
from storage.queries import access
from storage.tables import Session, StoredGrant
from storage.values import Origin

CLOCK_SKEW_SECONDS = 1


def granted(
    tx: Tx, settings: Settings, person: str, group: str | None, *, member: bool = False, at: float = math.inf
) -> dict[str, Project]:
    """Return the projects that this person may use in this group, or in their direct chat.

    `member` is for a message that proves its sender to be one, and is not read yet. Grants that were stored after `at`
    are left out.
    """
    stored = [row for row in access.grants_concerning(tx, person) if row.excludes or row.made_at <= at]
    in_force, excluded = _with_stored(settings, stored), {row.project for row in stored if row.excludes}
    projects = in_force.granted(person, group)
    for_members = {name: it for name, it in in_force.granted_to_members(group).items() if name not in excluded}
    if group and for_members and (member or access.is_member(tx, person, group)):
        return projects | for_members
    return projects


def project_of(tx: Tx, settings: Settings, person: str, session: Session) -> Project | None:
    """Return the session's project if this person may use it there."""
    return granted(tx, settings, person, session.group).get(session.project)


def used_in(tx: Tx, settings: Settings, group: str | None) -> set[str]:
    """Return the projects that someone may use in this group."""
    return _with_stored(settings, access.grants(tx)).used_in(group)


def visible_from(tx: Tx, settings: Settings, project: str) -> set[str]:
    """Return the projects that everyone who may use this one may use too. Its commands may read their files."""
    stored, excluded = access.grants(tx), defaultdict[str, set[str]](set)
    for row in stored:
        if row.excludes and row.person:
            excluded[row.project].add(row.person)
    return _with_stored(settings, stored).visible_from(project, excluded)


def in_config(settings: Settings, person: str | None, group: str | None) -> set[str]:
    """Return the projects that the config gives this person by name, or else the members. No chat can undo that."""
    return {*(settings.granted(person, group) if person else settings.granted_to_members(group))}


def named_in_config(settings: Settings, project: str) -> set[str]:
    return {user for grant in settings.grants if grant.project == project for user in grant.users}


def was_let_in_after(tx: Tx, settings: Settings, origin: Origin) -> bool:
    """Say whether the sender, who has a grant now, was still a stranger when they sent this message."""
    if in_config(settings, origin.sender, origin.group):
        return False
    return not granted(tx, settings, origin.sender, origin.group, at=origin.sent_at + CLOCK_SKEW_SECONDS)


def _with_stored(settings: Settings, stored: Iterable[StoredGrant]) -> Settings:
    """A stored grant counts only while the config has its project."""
    added = [
        Grant.model_construct(
            project=row.project,
            users=(row.person,) if row.person else (),
            chats=(row.chat_id,) if row.chat_id else (),
            members=row.person is None,
        )
        for row in stored
        if not row.excludes and settings.offers(row.project)
    ]
    return settings.model_copy(update={"grants": (*settings.grants, *added)}) if added else settings
