"""/holds shows an admin the held work of all chats, and /takeover makes one piece of it their own request.

The new request goes on in the same session, since that has the conversation. If the session is in someone's direct
chat, which the admin cannot see, all about the new request is sent to the admin's.
"""

import time
from dataclasses import replace

from config.settings import Settings
from core.access import rule
from core.commands import continue_work
from core.replies import notify
from storage import notice_types
from storage.audit import journal
from storage.audit.kinds import RecordKind
from storage.db.database import Tx
from storage.queries import notices, people, requests
from storage.reports import holds
from storage.reports.holds import Hold
from storage.states import ClickResult, NoticeKind
from storage.tables import Takeover
from storage.values import Origin

PAGE = 10


def list_holds(tx: Tx, origin: Origin, page: int) -> None:
    """Each hold is numbered by its entry, so that a number means the same however the list has changed."""
    if origin.in_group:
        notify.answer(tx, origin, NoticeKind.DIRECT_CHAT_ONLY)
        return
    held = holds.open_holds(tx)
    page = min(page, (len(held) - 1) // PAGE + 1)
    lines = [_line(tx, hold) for hold in held[(page - 1) * PAGE : page * PAGE]]
    notify.answer(tx, origin, notice_types.Holds(lines, len(held), page + 1 if len(held) > page * PAGE else None))


def by_number(tx: Tx, origin: Origin, number: int | None, settings: Settings) -> None:
    """Without a number, the admin gets the list to choose from."""
    if origin.in_group or not number:
        list_holds(tx, origin, 1)
        return
    hold = next((it for it in holds.open_holds(tx) if it.request.entry_id == number), None)
    result = _take(tx, origin, origin.message_id, hold, settings) if hold else ClickResult.STALE
    if result in (ClickResult.STALE, ClickResult.NOT_YET):
        notify.answer(tx, origin, notice_types.Response(result))


def by_button(tx: Tx, click: Origin, request_id: str, settings: Settings) -> ClickResult:
    """The message id in `click` is that of the list's card."""
    if click.sender not in settings.admins:
        return ClickResult.ADMINS_ONLY
    shown = notices.shown_by(tx, click.message_id)
    hold = next((it for it in holds.open_holds(tx) if it.request.id == request_id), None)
    if not hold or not shown or shown.chat_id != click.chat_id:
        return ClickResult.STALE
    return _take(tx, replace(click, topic=shown.topic), continue_work.child_id(tx, hold.request), hold, settings)


def _take(tx: Tx, origin: Origin, new_id: str, hold: Hold, settings: Settings) -> ClickResult:
    admin, parent, session = origin.sender, hold.request, hold.session
    if session.closed_at is not None:
        return ClickResult.STALE
    if not rule.project_of(tx, settings, admin, session):
        notify.answer(tx, origin, notice_types.TakeoverNeedsGrant(admin, session.project, session.group))
        return ClickResult.NEEDS_GRANT
    if continue_work.must_wait(tx, session):
        return ClickResult.NOT_YET
    if not (child := continue_work.hand_over(tx, replace(origin, message_id=new_id), parent, hold.work)):
        return ClickResult.STALE
    tx.insert(Takeover(request_id=child.id, chat_id=origin.chat_id, topic=origin.topic, message_id=origin.message_id))
    where = {"chat": origin.chat_id, "message": origin.message_id}
    journal.record(tx, RecordKind.TAKEN_OVER, parent.id, by=admin, request=child.id, **where)
    if parent.owner != admin:
        notify.tell(tx, parent, notice_types.TakenOver(parent.owner, people.name_or_id(tx, admin), session.in_group))
    notify.answer(tx, origin, notice_types.TakingOver(requests.content_of(tx, child).excerpt, session.in_group))
    return ClickResult.DONE


def _line(tx: Tx, hold: Hold) -> notice_types.HoldLine:
    assert hold.work.reason
    return notice_types.HoldLine(
        number=hold.request.entry_id,
        request=hold.request.id,
        owner=people.name_or_id(tx, hold.request.owner),
        project=hold.session.project,
        group=hold.session.group,
        text=hold.content.excerpt,
        reason=hold.work.reason,
        seconds=max(time.time() - (hold.work.reason_since or hold.work.reported_at), 0),
    )
