"""Read all that the records say about one piece of remaining work, in one snapshot, for the planner."""

from dataclasses import dataclass

from core.goals import budget
from core.goals.budget import Budget
from core.requests import completion
from core.sessions import availability
from storage.db.database import Tx
from storage.queries import asks, notices, questions, remaining_work, requests, steers, terminals
from storage.queries import turns as turn_queries
from storage.states import Choice, Verdict
from storage.tables import Request, Session, Turn, Work
from storage.values import Report, RequestContent


@dataclass(frozen=True)
class WorkFacts:
    work: Work
    request: Request
    author: str
    """This person sent the request's message."""
    session: Session
    content: RequestContent
    report: Report | None
    turns: list[Turn]
    """The reporting turn comes first, and the session's later turns follow."""
    later_contents: list[RequestContent]
    recalled: bool
    budget: Budget
    busy: bool
    reply: Verdict | None
    answered: bool
    asks: tuple[str, ...]
    """These are the native ids of the later turns that were for an /ask, and have ended."""
    kept: tuple[str, ...]
    steers: tuple[str, ...]
    declined: tuple[str, ...]
    killed: tuple[str, ...]
    """Of those turns' calls, `declined` has those that we declined, and this has those that their owner killed."""


def read_facts(tx: Tx, work: Work) -> WorkFacts:
    request = tx.get_one(Request, work.request_id)
    session = tx.get_one(Session, work.session_id)
    reporting = tx.get_one(Turn, work.turn_id)
    turns = turn_queries.since(tx, reporting)
    content = requests.content_of(tx, request)
    later = requests.later_in_session(tx, request)
    reply = completion.worst_part(tx, reporting.id)
    return WorkFacts(
        work=work,
        request=request,
        author=requests.author_of_source(tx, request),
        session=session,
        content=content,
        report=remaining_work.report_of(tx, work),
        turns=turns,
        later_contents=[requests.content_of(tx, other) for other in later if other.parent_id is None],
        recalled=any(requests.recalled(tx, message.id) for message in content.messages(request.source_id)),
        budget=budget.of(tx, request.id),
        busy=availability.busy(tx, session, before_queue=work.keeps_place),
        answered=notices.turn_has_answer(tx, reporting.id),
        asks=tuple(it.native_id for it in asks.among(tx, turns[1:]) if it.native_id and it.ended_at),
        kept=terminals.kept(tx, session.id),
        reply=reply.verdict if reply else None,
        steers=tuple(steer.id for steer in steers.of_turns(tx, turns)),
        declined=_declined_calls(tx, turns),
        killed=terminals.killed_by_owner(tx, turns),
    )


def _declined_calls(tx: Tx, turns: list[Turn]) -> tuple[str, ...]:
    """Return the calls that cannot have run, because each needed an approval and got none."""
    asked = questions.of_turns(tx, turns)
    declined = {question.call_id for question in asked if question.choice is Choice.DECLINE}
    return tuple(sorted(declined - {question.call_id for question in asked if question.choice is not Choice.DECLINE}))
