"""A queued text request can be passed to the running turn, as a correction. It is then read there or run, never both.

It stays queued until that turn ends, and cannot start before then, since a session runs one turn at a time. The
transaction that ends the turn also decides about the request, from the inputs that the turn's history shows.
"""

from collections.abc import Sequence
from dataclasses import replace

from config.settings import Settings
from core.access import rule
from core.commands import deferred
from core.replies import notify
from core.turns import steering
from storage import notice_types
from storage.db.database import Tx
from storage.notice_types import PassingStage
from storage.queries import requests, steers
from storage.states import ClickResult, NoticeKind, Purpose, State, SteerStatus
from storage.tables import Goal, Request, Session, Turn
from storage.values import Origin


def card(request: Request) -> str:
    return f"receipt/{request.id}"


def is_possible(tx: Tx, request: Request, settings: Settings) -> bool:
    """Return whether the request's owner could pass it on just now."""
    return isinstance(_target(tx, request, request.owner, settings), Turn)


def press(tx: Tx, click: Origin, request: Request, session: Session, settings: Settings) -> ClickResult:
    if not isinstance(turn := _target(tx, request, click.sender, settings), Turn):
        return turn
    text = requests.content_of(tx, request).text
    steering.add(tx, steers.id_for(request.id), click.sender, turn, text, passed=request.id)
    deferred.add_passing_on(tx, replace(click, message_id=request.id), session)
    _show(tx, request, "asked")
    return ClickResult.DONE


def settle(tx: Tx, turn: Turn, inputs: Sequence[str]) -> None:
    """End each request that the turn has read. One that it has missed stays queued, and runs by itself.

    A history without the turn's own id proves nothing. The agent may then have acted on what it was sent, so such a
    request fails, and its owner decides.
    """
    for steer in steers.of_turns(tx, [turn]):
        if not steer.request_id:
            continue
        request = tx.get_one(Request, steer.request_id)
        queued = request.state is State.QUEUED
        if steer.id in inputs:
            _show(tx, request, "taken")
            if queued:
                requests.move(tx, request, State.PASSED_ON)
        elif queued and steer.status is SteerStatus.SENT and turn.id not in inputs:
            _show(tx, request, "unknown")
            requests.move(tx, request, State.FAILED)
            notify.tell(tx, request, NoticeKind.PASSED_ON_IN_DOUBT)
        else:
            _show(tx, request, "missed" if queued else "dropped")


def _target(tx: Tx, request: Request, sender: str, settings: Settings) -> Turn | ClickResult:
    """Return the turn to which `sender` may pass the request, or why there is none. The rules are those of /steer."""
    session, admin = tx.get_one(Session, request.session_id), sender in settings.admins
    if request.state is not State.QUEUED or steers.passing(tx, request.id) or not _is_plain_text(tx, request):
        return ClickResult.STALE
    if not (turn := steering.running_turn(tx, session)):
        return ClickResult.NO_TURN
    running = tx.get_one(Request, turn.request_id)
    if requests.content_of(tx, running).purpose.read_only:  # It could not do a task, which would then be lost.
        return ClickResult.NO_TURN
    owners = {request.owner, running.owner}
    granted = all(rule.project_of(tx, settings, it, session) for it in {sender, request.owner})
    return turn if granted and (admin or owners == {sender}) else ClickResult.NOT_YOURS


def _is_plain_text(tx: Tx, request: Request) -> bool:
    content = requests.content_of(tx, request)
    more = content.attachments or content.quoted or content.payload or content.compact or tx.get(Goal, request.id)
    return content.purpose is Purpose.TASK and not more and not requests.lineage(tx, request)


def _show(tx: Tx, request: Request, stage: PassingStage) -> None:
    notify.overtake(tx, card(request))
    notify.tell(tx, request, notice_types.PassingOn(stage), card=card(request))
