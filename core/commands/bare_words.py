"""A bare "stop" or "continue" is a command only when there is no doubt what it is about. Otherwise it is a message."""

from core.requests import late_messages
from storage.db.database import Tx
from storage.queries import questions, remaining_work, sessions, takeovers
from storage.states import QuestionKind, State, WorkStatus
from storage.tables import Question, Request
from storage.values import Origin


def is_command(tx: Tx, origin: Origin, name: str, text: str) -> bool:
    """`text` is a message that says "stop" or "continue" in some form, and `name` is that command."""
    return _means_stop(tx, origin, text) if name == "stop" else _means_continue(tx, origin)


def _means_stop(tx: Tx, origin: Origin, text: str) -> bool:
    """The sender has work here that runs or will run unasked, and the word is not an option of the agent's question."""
    subjects = [questions.subject_of(tx, question) for question in _asked_of(tx, origin)]
    if any(label.casefold() == text.casefold() for subject in subjects for label, _ in subject.options):
        return False
    return any(
        request.owner == origin.sender
        and _goes_on_unasked(tx, request)
        and not late_messages.came_after(request, origin)
        for request in takeovers.unfinished_here(tx, origin)
    )


def _goes_on_unasked(tx: Tx, request: Request) -> bool:
    work = remaining_work.of_request(tx, request.id)
    return request.state is not State.PAUSED and not (work and work.status is WorkStatus.HELD)


def _means_continue(tx: Tx, origin: Origin) -> bool:
    """The sender has exactly one piece of remaining work here, and no turn waits for their answer."""
    session = sessions.open_at(tx, origin)
    if not session or any(question.kind is not QuestionKind.ASIDE for question in _asked_of(tx, origin)):
        return False
    owners = [tx.get_one(Request, work.request_id).owner for work in remaining_work.of_session(tx, session.id)]
    return owners.count(origin.sender) == 1


def _asked_of(tx: Tx, origin: Origin) -> list[Question]:
    asked = takeovers.open_questions_here(tx, origin)
    return [it for it in asked if questions.request_of(tx, it).owner == origin.sender]
