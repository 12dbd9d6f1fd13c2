"""A request has one live card, which shows its remaining work or its goal.

Lark does not ring a phone for a card that changes. So when a person is needed, the card is retired and a new one sent.
"""

from dataclasses import replace

from core.goals import budget
from core.replies import notify
from storage import notice_types
from storage.audit import journal
from storage.audit.kinds import RecordKind
from storage.db.database import Tx
from storage.notice_types import WorkStage
from storage.queries import goals, notices, remaining_work
from storage.states import NoticeKind, Reason, Release, WorkCause
from storage.tables import Goal, Request, Work
from storage.values import Recap, Step

SETTLE_SECONDS = 1
"""A card that is in the chat changes after at most this long, so that it skips the stages that last only a moment."""

_FINAL_STAGES = ("continued", "handed_over")


def content(tx: Tx, request: Request, stage: WorkStage, work: Work | None = None) -> notice_types.Work:
    goal = tx.get(Goal, request.id)
    return notice_types.Work(
        stage,
        remaining_work.report_of(tx, work) if work else None,
        request.owner,
        cause=work.cause if work else WorkCause.REPORT,
        goal=budget.progress(tx, goal) if goal else None,
    )


def was_dismissed(tx: Tx, request: Request) -> bool:
    """Return whether a stop came from the Dismiss button of a hold's card, or from an admin's shell."""
    if journal.has_record(tx, RecordKind.DISMISSED, request.id):
        return True
    last = notices.last_about(tx, request.id, NoticeKind.WORK)
    if not (last and last.card and request.stopped_by and notices.card_of(tx, request.stopped_by) == last.card):
        return False
    shown = notices.body_of(tx, last)
    return isinstance(shown, notice_types.Work) and (shown.offers_dismiss or shown.dismissed)


def show_round(tx: Tx, request: Request, step: Step | None = None, recap: Recap | None = None) -> bool:
    """Show that a goal's turn is running. Return False if the request is no goal."""
    if goal := goals.open_of(tx, request.id):
        show(tx, request, replace(content(tx, request, "working"), step=step, recap=recap))
    return goal is not None


def show(
    tx: Tx,
    request: Request,
    body: notice_types.Work,
    *,
    turn_id: str | None = None,
    delay: float = 0,
    only_update: bool = False,
) -> None:
    """With `only_update`, do nothing unless the chat has the card already."""
    body, last = _with_goal_ended(tx, request, body), notices.last_about(tx, request.id, NoticeKind.WORK)
    if body.reason is Reason.STOPPED:
        body = replace(body, dismissed=was_dismissed(tx, request))
    card = last.card if last and last.card else f"work/{request.id}"
    before = notices.body_of(tx, last)
    before = before if isinstance(before, notice_types.Work) else None
    if before == body and notices.was_rendered(tx, card):
        return
    if last and body.release is Release.PERSON and not (before and before.release is Release.PERSON):
        if not (before and before.stage in _FINAL_STAGES) and notify.overtake(tx, card):
            notify.tell(tx, request, notice_types.Work("retired", None, request.owner), turn_id=turn_id, card=card)
        card = f"work/{request.id}/{last.id}"
    if (in_chat := notify.overtake(tx, card)) or not only_update:
        notify.tell(
            tx, request, body, turn_id=turn_id, card=card, delay=min(delay, SETTLE_SECONDS) if in_chat else delay
        )


def _with_goal_ended(tx: Tx, request: Request, body: notice_types.Work) -> notice_types.Work:
    """A goal ends with any hold that does not clear itself. A stop ends it only once it is confirmed."""
    ends = body.stage == "handed_over" or body.release in (Release.PERSON, Release.CLOSED)
    if not ends or body.reason is Reason.STOPPED or not (goal := goals.open_of(tx, request.id)):
        return body
    on_card = body.release is Release.PERSON
    summary = budget.end(tx, goal, "held", tell=not on_card)
    return replace(body, changed=summary.changed) if on_card else body
