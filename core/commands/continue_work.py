"""/continue and the Continue button make held work a new request of its owner."""

from core.commands import choice
from core.continuation import actions as work_actions
from core.replies import notify
from storage import notice_types
from storage.db.database import Tx
from storage.queries import remaining_work, requests, runtimes, sessions
from storage.states import NoticeKind, State
from storage.tables import Request, Session, Work
from storage.values import Origin


def continue_work(tx: Tx, origin: Origin, number: int | None) -> None:
    """Make the sender's held or pending work a new request of theirs. `number` chooses among several."""
    session = sessions.open_at(tx, origin)
    if session and sessions.stopping(tx, session):
        notify.answer(tx, origin, NoticeKind.STILL_STOPPING)
        return
    if session and (code := runtimes.unproven(tx, session.agent, session.host)):
        notify.answer(tx, origin, notice_types.RuntimeUnproven(code))
        return
    held = {work.request_id: work for work in remaining_work.of_session(tx, session.id)} if session else {}
    mine = [request for key in held if (request := tx.get_one(Request, key)).owner == origin.sender]
    parent = choice.choose(tx, origin, mine, number, NoticeKind.NOTHING_TO_CONTINUE, notice_types.WhichToContinue)
    if parent:
        hand_over(tx, origin, parent, held[parent.id])


def must_wait(tx: Tx, session: Session) -> bool:
    """Say whether earlier work in this session may still be running, so that none can be continued yet."""
    return sessions.stopping(tx, session) or bool(runtimes.unproven(tx, session.agent, session.host))


def child_id(tx: Tx, parent: Request) -> str:
    """A request that is made by a click has no message of its own to take its id from."""
    return f"{parent.id}+{1 + len(requests.children(tx, parent.id))}"


def hand_over(tx: Tx, origin: Origin, parent: Request, seen: Work) -> Request | None:
    if not (work := work_actions.claim(tx, seen)):
        return None
    work_actions.close(tx, parent, work, "handed_over")
    requests.move(tx, parent, State.HELD)
    return requests.create(tx, origin, parent.session_id, requests.content_of(tx, parent), parent)
