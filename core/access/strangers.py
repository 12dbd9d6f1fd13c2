"""A stranger's message is refused, and the admins are asked whether to let them in.

Each admin gets a copy of one card in their direct chat. The first decision closes all copies. The refused message stays
refused, because an admin allows a person, and has not seen what that person asked for.
"""

import time
from dataclasses import replace

from config.settings import Settings
from core.access import grants, rule
from core.replies import notify
from storage import notice_types
from storage.audit import journal
from storage.audit.kinds import RecordKind
from storage.db.database import Tx
from storage.queries import access, people
from storage.states import AccessDecision, ClickResult
from storage.tables import AccessRequest
from storage.values import Origin

WEEK_SECONDS = 7 * 86400
"""For this long, a card that is open, a refusal or a revocation keeps the same person from causing another card."""
MAX_IN_AN_HOUR = 10
MAX_OPEN = 20


def refuse(tx: Tx, origin: Origin, settings: Settings, outsider: bool) -> None:
    """Tell the sender that they have no access here, and what happens next."""
    recent = access.requests_since(tx, time.time() - WEEK_SECONDS)
    waiting = any(it.person == origin.sender and not it.decision for it in recent)
    if asking := not waiting and _may_ask(tx, origin.sender, recent, settings):
        _ask(tx, origin, settings, outsider)
    remedy: notice_types.Remedy = "wait" if waiting or asking else "ask_admin" if settings.admins else "config"
    refusal = notice_types.Refused(origin.sender, origin.group, next(iter(settings.projects), "app"), remedy)
    notify.refuse(tx, origin, refusal, is_news=asking)


def click(tx: Tx, number: int, project: str | None, admin: str, settings: Settings) -> ClickResult:
    """Allow this project, or refuse the person if there is none."""
    if admin not in settings.admins:
        return ClickResult.ADMINS_ONLY
    if not (asked := tx.get(AccessRequest, number)):
        return ClickResult.STALE
    if asked.decision:
        return ClickResult.STALE if asked.decision is AccessDecision.EXPIRED else ClickResult.ALREADY_ANSWERED
    if project is None:
        _close(tx, asked, AccessDecision.REFUSED, admin, [])
    elif settings.offers(project):
        grants.readmit(tx, project, asked.person, admin)
        grants.give(tx, project, asked.person, asked.group, admin)
        welcome(tx, admin, settings)
    else:
        return ClickResult.NO_SUCH_PROJECT
    return ClickResult.DECIDED


def welcome(tx: Tx, admin: str, settings: Settings) -> None:
    """Close the cards of everyone whom a new grant has let in, and tell those people."""
    for asked in access.undecided_requests(tx):
        if projects := rule.granted(tx, settings, asked.person, asked.group):
            _close(tx, asked, AccessDecision.ALLOWED, admin, [*projects])


def turn_down(tx: Tx, person: str, admin: str) -> None:
    """Close the person's card, so that no other admin undoes a revocation without knowing of it."""
    for asked in access.undecided_requests(tx):
        if asked.person == person:
            _close(tx, asked, AccessDecision.REFUSED, admin, [])


def _may_ask(tx: Tx, person: str, recent: list[AccessRequest], settings: Settings) -> bool:
    now = time.time()
    refused = any(it.person == person and it.decision is AccessDecision.REFUSED for it in recent)
    revoked = any(it.excludes and it.made_at > now - WEEK_SECONDS for it in access.grants_concerning(tx, person))
    too_fast = sum(it.asked_at > now - 3600 for it in recent) >= MAX_IN_AN_HOUR
    too_many = sum(not it.decision for it in recent) >= MAX_OPEN
    return bool(settings.admins and settings.projects) and not (refused or revoked or too_fast or too_many)


def _ask(tx: Tx, origin: Origin, settings: Settings, outsider: bool) -> None:
    for old in access.undecided_requests(tx):
        if old.person == origin.sender:
            _close(tx, old, AccessDecision.EXPIRED, None, [])
    asked = tx.insert(
        AccessRequest(
            person=origin.sender,
            chat_id=origin.chat_id,
            topic=origin.topic,
            in_group=origin.in_group,
            message_id=origin.message_id,
            outsider=outsider,
            admins=" ".join(dict.fromkeys(settings.admins)),
            asked_at=time.time(),
        )
    )
    who = {"person": asked.person, "chat": asked.chat_id, "in_group": asked.in_group}
    journal.record(tx, RecordKind.ACCESS_ASKED, None, asked=asked.id, **who)
    in_use = rule.used_in(tx, settings, origin.group)  # A card has room for only so many, so these come first.
    _show(tx, asked, sorted(settings.projects, key=lambda name: name not in in_use))


def _close(tx: Tx, asked: AccessRequest, decision: AccessDecision, admin: str | None, projects: list[str]) -> None:
    asked.decision, asked.decided_by = decision, admin
    journal.record(tx, RecordKind.ACCESS_DECIDED, None, asked=asked.id, decision=decision, by=admin)
    _show(tx, asked, projects)
    if admin:
        notify.answer(
            tx, notify.place(asked.chat_id, asked.topic, asked.message_id), notice_types.AccessAnswer(projects)
        )


def _show(tx: Tx, asked: AccessRequest, projects: list[str]) -> None:
    name = people.name_of(tx, asked.person)
    body = notice_types.AccessCard(asked.id, asked.person, name, asked.group, asked.outsider, projects)
    if asked.decision:
        body = replace(body, decision=asked.decision, by=asked.decided_by and people.name_or_id(tx, asked.decided_by))
    for admin in asked.admins.split():
        notify.show(tx, notify.place(admin, ""), body, card=f"access/{asked.id}/{admin}")
