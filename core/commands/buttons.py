"""Act on the buttons of a request's cards: Stop, Dismiss, Now, Continue, Keep, Retry, Run, Fix and Pass on."""

from dataclasses import replace

from config.settings import Settings
from core.access import rule
from core.commands import continue_work, deferred, keep, stop, take_over
from core.continuation import actions as work_actions
from core.forks import proposals
from core.goals import actions as goal_actions
from core.provider import outage
from core.requests import passing_on
from storage.db.database import Tx
from storage.queries import provider, remaining_work, requests, takeovers, unfinished
from storage.states import ButtonAction, ClickResult, Halt, WorkStatus
from storage.tables import ProviderWait, Request, Session
from storage.values import Origin


def press(tx: Tx, click: Origin, request_id: str, action: ButtonAction, settings: Settings) -> ClickResult:
    """Act on a click. The message id in `click` is that of the card."""
    if action is ButtonAction.TAKE_OVER:
        return take_over.by_button(tx, click, request_id, settings)
    request = tx.get(Request, request_id)
    session = tx.get_one(Session, request.session_id) if request else None
    if not request or not session or takeovers.chat_of(tx, request) != click.chat_id:
        return ClickResult.STALE
    origin = replace(click, topic=session.topic, in_group=session.in_group)
    match action:
        case ButtonAction.STOP:
            return _stop(tx, origin, session, [request], settings)
        case ButtonAction.STOP_WAITING:
            return _stop(tx, origin, session, _waiting(tx, session), settings)
        case ButtonAction.PASS_ON:
            return passing_on.press(tx, origin, request, session, settings)
        case ButtonAction.KEEP:
            return keep.keep_all(tx, click.sender, session, settings)
        case ButtonAction.RETRY:
            return _retry(tx, origin, request, session, settings)
        case _:
            return _as_owner(tx, origin, request, session, action, settings)


def _waiting(tx: Tx, session: Session) -> list[Request]:
    """Return the requests that wait for the provider, with the one that is probing it."""
    if not tx.get(ProviderWait, session.id):
        return []
    probe = [tx.get_one(Request, turn.request_id) for turn in filter(None, [requests.live_turn(tx, session.id)])]
    return probe + provider.needing_a_turn(tx, session.agent, session.host).get(session.id, [])


def _stop(tx: Tx, origin: Origin, session: Session, meant: list[Request], settings: Settings) -> ClickResult:
    """A person stops their own requests. An admin who has none among them stops them all."""
    allowed = [request for request in meant if request.owner == origin.sender]
    allowed = allowed or (meant if origin.sender in settings.admins else [])
    if meant and not allowed:
        return ClickResult.NOT_YOURS
    open_ = unfinished.in_session(tx, session)
    if not (targets := [request for request in allowed if request.halt is not Halt.STOP and request in open_]):
        return ClickResult.STALE
    stop.stop_all(tx, origin, session, targets)
    return ClickResult.STOPPING


def _retry(tx: Tx, origin: Origin, request: Request, session: Session, settings: Settings) -> ClickResult:
    if origin.sender not in settings.admins and not rule.project_of(tx, settings, origin.sender, session):
        return ClickResult.NOT_YOURS
    return ClickResult.DONE if outage.retry_now(tx, session, request.id, origin.sender) else ClickResult.STALE


def _as_owner(
    tx: Tx, origin: Origin, request: Request, session: Session, action: ButtonAction, settings: Settings
) -> ClickResult:
    if request.owner != origin.sender or not rule.project_of(tx, settings, origin.sender, session):
        return ClickResult.OWNER_ONLY
    if session.closed_at is not None:
        return ClickResult.STALE
    if action is ButtonAction.RUN and proposals.is_watched(tx, request.id):  # Only its host can see the workspace.
        deferred.add_fix(tx, origin, request, session)
        return ClickResult.CHECKING
    if action in (ButtonAction.RUN, ButtonAction.RUN_ANYWAY):
        return proposals.take_up(tx, origin, request, anyway=action is ButtonAction.RUN_ANYWAY)
    return _continue(tx, origin, request, session, action, settings)


def _continue(
    tx: Tx, origin: Origin, request: Request, session: Session, action: ButtonAction, settings: Settings
) -> ClickResult:
    work = remaining_work.of_request(tx, request.id)
    if not work or (action is ButtonAction.NOW and work.status is WorkStatus.HELD):
        return ClickResult.STALE
    if action is ButtonAction.NOW:
        work_actions.reconsider(tx, work)
    elif continue_work.must_wait(tx, session):
        return ClickResult.NOT_YET
    else:
        origin = replace(origin, message_id=continue_work.child_id(tx, request))
        child = continue_work.hand_over(tx, origin, request, work)
        if child and action is ButtonAction.GOAL and not requests.content_of(tx, child).purpose.read_only:
            goal_actions.begin(tx, child, settings.continuation)
    return ClickResult.DONE
