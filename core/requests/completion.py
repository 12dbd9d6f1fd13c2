"""A request is done when its final message has been read back from the chat, and matches what was sent.

For a /fork, that is the message that opens the new topic. For any other request, it is the answer of the last turn, and
no work may remain. A request whose message does not match ends as unverified.
"""

from core.continuation import actions as work_actions
from core.replies import notify
from storage import notice_types
from storage.db.database import Tx
from storage.queries import forks, goals, notices, remaining_work, replies, requests
from storage.states import State, Verdict
from storage.tables import Notice, Reply, Request


def settle_answer(tx: Tx, request: Request, turn_id: str) -> None:
    """Act on a turn's answer once all its parts have a verdict: end the request, or plan its remaining work."""
    if not (worst := worst_part(tx, turn_id)) or not worst.verdict:
        return
    if not worst.verdict.verified:
        unverified = notice_types.Unverified(worst.verdict, worst.problem, sent=worst.message_id is not None)
        notify.tell(tx, request, unverified, turn_id=turn_id)
    if remaining_work.of_request(tx, request.id):
        work_actions.replan_session(tx, request.session_id)
    else:
        end_if_answered(tx, request)


def end_if_answered(tx: Tx, request: Request) -> None:
    """End the request if its last turn's answer has a verdict, and any conversion or check of it has ended."""
    if request.state is not State.RUNNING or request.stopping_since is not None or forks.undecided(tx, request.id):
        return
    if (checked := goals.turn_being_checked(tx, request.session_id)) and checked.request_id == request.id:
        return
    if (worst := worst_part(tx, requests.turns_of(tx, request.id)[-1].id)) and worst.verdict:
        requests.move(tx, request, State.DONE if worst.verdict.verified else State.UNVERIFIED)


def end_if_branched(tx: Tx, notice: Notice, verdict: Verdict) -> None:
    """End a /fork request once the last message that tried to open its topic has a verdict."""
    request = tx.get_one(Request, notice.request_id)
    if notices.has_later_of_its_kind(tx, notice) or request.state is not State.RUNNING:
        return
    branch = forks.branch_of(tx, request.id)
    if not (opened := branch.topic != notice.topic):
        notify.tell(tx, request, notice_types.NoTopic(branch.id))
    requests.move(tx, request, State.DONE if opened and verdict.verified else State.UNVERIFIED)


def worst_part(tx: Tx, turn_id: str) -> Reply | None:
    """Return the part by which a turn's answer is judged, or None until every part has its verdict."""
    parts = replies.of_answer(tx, turn_id)
    if not parts or not all(part.verdict for part in parts):
        return None
    return max(parts, key=lambda part: list(Verdict).index(part.verdict or Verdict.MISSING))
