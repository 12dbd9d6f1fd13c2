"""/grant and /revoke change who is let in, and /whoami tells a person what they may use."""

from collections.abc import Iterator
from dataclasses import dataclass

from config.settings import Settings
from core.access import grants, rule, strangers
from core.replies import notify
from storage import notice_types
from storage.db.database import Tx
from storage.notice_types import AccessLine, GrantProblem
from storage.queries import access, people, turns
from storage.values import Origin

MAX_PEOPLE = 50


@dataclass(frozen=True)
class Order:
    """This is what an admin wrote after /grant or /revoke."""

    people: tuple[str, ...]
    members: bool
    project: str
    """This is empty if none was named."""
    groups: tuple[str, ...]
    """These were named by their ids, in place of the chat of the command."""


def who_am_i(tx: Tx, origin: Origin, settings: Settings) -> None:
    person, projects = origin.sender, rule.granted(tx, settings, origin.sender, origin.group)
    name, admin = people.name_of(tx, person), person in settings.admins
    notify.answer(tx, origin, notice_types.WhoAmI(person, name, origin.group, admin, [*projects]))


def grant(tx: Tx, origin: Origin, order: Order, settings: Settings) -> None:
    """The project may be left out if there is only one."""
    known, group = [name for name in settings.projects if settings.offers(name)], _group(origin, order)
    meant = _named(order.project, known)
    if problem := _problem(order, group) or ("project" if len(meant) != 1 else None):
        notify.answer(tx, origin, notice_types.GrantUnclear(problem, "grant", known))
        return
    everyone: tuple[str | None, ...] = (None,) if order.members else order.people
    lines = [_grant(tx, meant[0], person, group, origin.sender, settings) for person in everyone]
    notify.answer(tx, origin, notice_types.AccessChanged(lines, in_group=bool(group)))
    strangers.welcome(tx, origin.sender, settings)


def revoke(tx: Tx, origin: Origin, order: Order, settings: Settings) -> None:
    """Without a project it is for all of them. A person loses it in every chat, and members only in their group."""
    # A stored grant outlasts its project, and would count again if the config got another one of that name.
    stored = (row.project for row in access.grants(tx) if not row.excludes)
    known, group = [*dict.fromkeys((*settings.projects, *stored))], _group(origin, order)
    meant = _named(order.project, known)
    if problem := _problem(order, group) or (None if meant else "project"):
        notify.answer(tx, origin, notice_types.GrantUnclear(problem, "revoke", known))
        return
    lines = [*_revoke_members(tx, meant, group, origin.sender, settings)] if order.members and group else []
    for person in order.people:
        lines += _revoke(tx, meant, person, origin.sender, settings)
    notify.answer(tx, origin, notice_types.AccessChanged(lines, in_group=bool(group)))


def _group(origin: Origin, order: Order) -> str | None:
    return order.groups[0] if order.groups else origin.group


def _named(typed: str, known: list[str]) -> list[str]:
    """Return the projects that this name may mean. No name means any of them."""
    return [typed] if typed in known else [name for name in known if typed.lower() in ("", name.lower())]


def _problem(order: Order, group: str | None) -> GrantProblem | None:
    if bool(order.people) == order.members:
        return "who"
    if len(order.people) > MAX_PEOPLE:
        return "too_many"
    if len(order.groups) > 1:
        return "group"
    return "no_group" if order.members and not group else None


def _grant(tx: Tx, project: str, person: str | None, group: str | None, admin: str, settings: Settings) -> AccessLine:
    """What the config grants is not stored as well, since removing it from the config must then be enough."""
    if person:
        grants.readmit(tx, project, person, admin)
    new = project not in rule.in_config(settings, person, group) and grants.give(tx, project, person, group, admin)
    return AccessLine("granted" if new else "had_it", person and people.name_or_id(tx, person), [project])


def _revoke(tx: Tx, projects: list[str], person: str, admin: str, settings: Settings) -> Iterator[AccessLine]:
    who, in_config = people.name_or_id(tx, person), rule.in_config(settings, person, None)
    had = {row.project for row in access.grants_concerning(tx, person) if row.person and not row.excludes}
    had.update(*(rule.granted(tx, settings, person, group) for group in access.groups_of(tx, person)))
    for project in projects:
        grants.take_from_person(tx, project, person, admin)
    strangers.turn_down(tx, person, admin)
    lost = [name for name in projects if name in had and name not in in_config]
    kept = [name for name in projects if name in in_config]
    if lost or not kept:
        yield AccessLine("revoked" if lost else "had_none", who, lost or projects)
    if kept:
        yield AccessLine("in_config", who, kept)
    if running := [name for name in lost if name in turns.projects_running_for(tx, person)]:
        yield AccessLine("still_running", who, running)
    if person in settings.admins:
        yield AccessLine("still_admin", who, [])


def _revoke_members(tx: Tx, projects: list[str], group: str, admin: str, settings: Settings) -> Iterator[AccessLine]:
    ended = [name for name in projects if grants.take_from_members(tx, name, group, admin)]
    kept = [name for name in projects if name in rule.in_config(settings, None, group)]
    lost = [name for name in ended if name not in kept]
    if lost or not kept:
        yield AccessLine("revoked" if lost else "had_none", None, lost or projects)
    if kept:
        yield AccessLine("in_config", None, kept)
