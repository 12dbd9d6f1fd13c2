"""What makes a request done: its final answer has been read back from the chat, and matches."""

from core.continuation import actions as work_actions
from core.replies import notify
from storage.db.database import Tx
from storage.queries import forks, remaining_work, replies, requests
from storage.states import NoticeKind, State
from storage.tables import Reply, Request


def answer_checked(tx: Tx, request: Request, turn_id: str, worst: Reply) -> None:
    assert worst.verdict
    if not worst.verdict.verified:
        sent = worst.message_id is not None
        notify.tell(
            tx,
            request,
            NoticeKind.UNVERIFIED,
            turn_id=turn_id,
            verdict=worst.verdict,
            problem=worst.problem,
            sent=sent,
        )
    if remaining_work.of_request(tx, request.id):
        work_actions.replan_session(tx, request.session_id)
    else:
        end_if_answered(tx, request)


def end_if_answered(tx: Tx, request: Request) -> None:
    """A request ends once its last turn's answer has its verdict, and any conversion of it its outcome."""
    if request.state is not State.RUNNING or request.stopping_since is not None or forks.undecided(tx, request.id):
        return
    if (worst := replies.worst_part(tx, requests.turns_of(tx, request.id)[-1].id)) and worst.verdict:
        requests.move(tx, request, State.DONE if worst.verdict.verified else State.UNVERIFIED)
