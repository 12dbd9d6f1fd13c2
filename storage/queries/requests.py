"""These functions create requests, move them between states, and read them with their turns."""

from pydantic import TypeAdapter
from sqlalchemy import bindparam
from sqlmodel import col, select

from storage.audit import journal
from storage.audit.kinds import RecordKind
from storage.db.database import Topic, Tx
from storage.db.tx import HERE
from storage.queries import goals
from storage.states import MOVES, EntryKind, Halt, Purpose, State
from storage.tables import InboxEntry, JoinedMessage, Request, Session, Turn
from storage.values import Origin, Prompt, RequestContent

QUEUED = col(Request.state) == State.QUEUED
STOPPING = col(Request.stopping_since).is_not(None)
LIVE = col(Turn.ended_at).is_(None)
IN_ORDER = (col(Request.sent_at), col(Request.entry_id))
ERASED = RequestContent("…", "")

_CONTENT = TypeAdapter(RequestContent)
_PROMPT = TypeAdapter(Prompt)

_RECALL = select(InboxEntry.id).where(InboxEntry.kind == EntryKind.RECALL, InboxEntry.key == bindparam("message"))
_QUEUE = select(Request).where(Request.session_id == bindparam("session"), QUEUED).order_by(*IN_ORDER)
_NEWEST_QUEUED_OF_OWNER = (
    _QUEUE.where(Request.owner == bindparam("owner")).order_by(None).order_by(col(Request.entry_id).desc())
)
_TURNS = select(Turn).where(Turn.request_id == bindparam("request")).order_by(col(Turn.number))
_LIVE_IN_SESSION = select(Turn).where(Turn.session_id == bindparam("session"), LIVE)
_LIVE_IN_THREAD = select(Turn).where(Turn.thread_id == bindparam("thread"), LIVE)
_STOPPING_HERE = select(Request).join(Session).where(STOPPING, Session.host == HERE)
_IN_PROGRESS = select(Turn.request_id).where(LIVE).union(goals.REQUESTS_BEING_CHECKED)
_ACTIVE = select(Request).where(QUEUED | STOPPING | col(Request.id).in_(_IN_PROGRESS))


class IllegalMove(Exception):
    pass


def create(tx: Tx, origin: Origin, session_id: int, content: RequestContent, parent: Request | None = None) -> Request:
    parent_id, source_id = (parent.id, parent.source_id) if parent else (None, origin.message_id)
    content_id = journal.keep(
        tx, RecordKind.REQUESTED, origin.message_id, content, owner=origin.sender, session=session_id, parent=parent_id
    )
    tx.wake(Topic.TURNS)
    return tx.insert(
        Request(
            id=origin.message_id,
            entry_id=origin.entry_id,
            session_id=session_id,
            owner=origin.sender,
            source_id=source_id,
            parent_id=parent_id,
            reply_to=parent.reply_to if parent else None,
            content_id=content_id,
            sent_at=origin.sent_at,
            is_ask=content.purpose is Purpose.ASK,
        )
    )


def move(tx: Tx, request: Request, to: State) -> None:
    if to is request.state:
        return
    if to not in MOVES.get(request.state, ()):
        raise IllegalMove(f"{request.id} cannot go from {request.state} to {to}")
    journal.record(tx, RecordKind.MOVED, request.id, was=request.state, now=to)
    request.state = to
    tx.wake(Topic.GOALS)
    if to is State.FAILED:
        tx.wake(Topic.SCHEDULES)


def content_of(tx: Tx, request: Request) -> RequestContent:
    kept = journal.content(tx, request.content_id)
    return ERASED if kept is None else _CONTENT.validate_python(kept)


def with_content(tx: Tx, request_id: str) -> tuple[Request, RequestContent]:
    request = tx.get_one(Request, request_id)
    return request, content_of(tx, request)


def queued(tx: Tx, session_id: int) -> list[Request]:
    return tx.all(_QUEUE, session=session_id)


def next_queued(tx: Tx, session_id: int) -> Request | None:
    return tx.first(_QUEUE, session=session_id)


def newest_queued_of(tx: Tx, session_id: int, owner: str) -> Request | None:
    return tx.first(_NEWEST_QUEUED_OF_OWNER, session=session_id, owner=owner)


def newest(tx: Tx, session_id: int) -> Request | None:
    here = select(Request).where(Request.session_id == session_id)
    return tx.first(here.order_by(col(Request.entry_id).desc()))


def source_of(tx: Tx, message_id: str) -> str:
    """Return the first message of the request that this one has joined, or else the message itself."""
    joined = tx.get(JoinedMessage, message_id)
    return joined.request_id if joined else message_id


def of_source(tx: Tx, message_id: str) -> list[Request]:
    """Return the request that was made from this message, and those that Continue, Run or Fix made from it."""
    return tx.all(select(Request).where(Request.source_id == message_id))


def author_of_source(tx: Tx, request: Request) -> str:
    """Return who sent the request's message. That is its owner, unless an admin has taken it over."""
    return tx.get_one(Request, request.source_id).owner


def children(tx: Tx, request_id: str) -> list[Request]:
    return tx.all(select(Request).where(Request.parent_id == request_id))


def later_in_session(tx: Tx, request: Request) -> list[Request]:
    return tx.all(select(Request).where(Request.session_id == request.session_id, Request.entry_id > request.entry_id))


def stopping(tx: Tx) -> list[Request]:
    """Return this host's requests whose stop or pause is not confirmed yet."""
    return tx.all(_STOPPING_HERE)


def stopped_by(tx: Tx, session_id: int, message_id: str) -> list[Request]:
    """Return the session's requests that this message stopped or paused, oldest first."""
    asked = select(Request).where(Request.session_id == session_id, Request.stopped_by == message_id)
    return tx.all(asked.order_by(col(Request.entry_id)))


def active(tx: Tx) -> list[Request]:
    """Return every request that is queued, is being interrupted or has a live turn, oldest first."""
    return tx.all(_ACTIVE.order_by(*IN_ORDER))


def active_on(tx: Tx, host: str, agent: str) -> list[Request]:
    """Return an agent's requests on a host that are queued, are being interrupted or have a live turn."""
    return tx.all(_ACTIVE.join(Session).where(Session.host == host, Session.agent == agent))


def turns_of(tx: Tx, request_id: str) -> list[Turn]:
    return tx.all(_TURNS, request=request_id)


def spent_turns(tx: Tx, request_id: str) -> list[Turn]:
    """Return the request's turns without those that the provider refused, which count for nothing."""
    return [turn for turn in turns_of(tx, request_id) if not turn.refused]


def lineage(tx: Tx, request: Request) -> list[Turn]:
    """Return the request's turns, after those of the requests whose work it took over."""
    earlier = lineage(tx, tx.get_one(Request, request.parent_id)) if request.parent_id else []
    return earlier + turns_of(tx, request.id)


def still_live(tx: Tx, seen: Turn) -> Turn | None:
    """Return the turn if it is still live, with the same request, session and runtime that the caller saw."""
    turn = tx.get_one(Turn, seen.id)
    same = (turn.request_id, turn.session_id, turn.runtime_id) == (seen.request_id, seen.session_id, seen.runtime_id)
    return turn if same and turn.ended_at is None else None


def is_halted(tx: Tx, request_id: str) -> bool:
    """Return whether the request has been stopped, or is being interrupted."""
    request = tx.get_one(Request, request_id)
    return request.halt is Halt.STOP or request.stopping_since is not None


def recalled(tx: Tx, message_id: str) -> bool:
    return tx.exists(_RECALL, message=message_id)


def live_in_thread(tx: Tx, thread_id: str) -> Turn | None:
    return tx.first(_LIVE_IN_THREAD, thread=thread_id)


def live_turn(tx: Tx, session_id: int) -> Turn | None:
    return tx.first(_LIVE_IN_SESSION, session=session_id)


def prompt_of(tx: Tx, turn: Turn) -> Prompt:
    return _PROMPT.validate_python(journal.content(tx, turn.prompt_id))
