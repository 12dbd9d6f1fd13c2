"""Act on the buttons of a request's cards: Stop, Dismiss, Now, Continue, Run and Fix."""

from dataclasses import replace

from config.settings import Settings
from core.commands import continue_work, deferred, stop
from core.continuation import actions as work_actions
from core.forks import proposals
from storage.db.database import Tx
from storage.queries import remaining_work, requests, runtimes, sessions, unfinished
from storage.states import ButtonAction, ClickResult, Halt, WorkStatus
from storage.tables import Request, Session
from storage.values import Origin


def press(tx: Tx, click: Origin, request_id: str, action: ButtonAction, settings: Settings) -> ClickResult:
    """Act on a click. The message id in `click` is that of the card."""
    request = tx.get(Request, request_id)
    session = tx.get_one(Session, request.session_id) if request else None
    if not request or not session or session.chat_id != click.chat_id:
        return ClickResult.STALE
    origin, owner = replace(click, topic=session.topic, in_group=session.in_group), request.owner == click.sender
    if action is ButtonAction.STOP:
        if not owner and click.sender not in settings.admins:
            return ClickResult.NOT_YOURS
        if request.halt is Halt.STOP or request not in unfinished.in_session(tx, session):
            return ClickResult.STALE
        stop.stop_all(tx, origin, session, [request])
        return ClickResult.STOPPING
    if not owner or session.project not in settings.granted(click.sender, session.group):
        return ClickResult.OWNER_ONLY
    if session.closed_at is not None:
        return ClickResult.STALE
    if action is ButtonAction.RUN and proposals.is_watched(tx, request.id):  # Only its host can see the workspace.
        deferred.add_fix(tx, origin, request, session)
        return ClickResult.CHECKING
    if action in (ButtonAction.RUN, ButtonAction.RUN_ANYWAY):
        return proposals.take_up(tx, origin, request, anyway=action is ButtonAction.RUN_ANYWAY)
    return _continue(tx, origin, request, session, action)


def _continue(tx: Tx, origin: Origin, request: Request, session: Session, action: ButtonAction) -> ClickResult:
    work = remaining_work.of_request(tx, request.id)
    if not work or (action is ButtonAction.NOW and work.status is WorkStatus.HELD):
        return ClickResult.STALE
    if action is ButtonAction.NOW:
        work_actions.reconsider(tx, work)
    elif sessions.stopping(tx, session) or runtimes.unproven(tx, session.host):
        return ClickResult.NOT_YET
    else:
        number = 1 + len(requests.children(tx, request.id))
        continue_work.hand_over(tx, replace(origin, message_id=f"{request.id}+{number}"), request, work)
    return ClickResult.DONE
