"""This module reads all that is recorded about one request, in one snapshot. Erased content is read as None."""

from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from typing import Any, cast

from sqlalchemy import BindParameter, bindparam
from sqlmodel import col, select

from storage.audit import journal
from storage.audit.kinds import RecordKind
from storage.db.database import Tx
from storage.queries import (
    discussions,
    edits,
    forks,
    inbox,
    people,
    questions,
    requests,
    runs,
    steers,
    takeovers,
    traces,
)
from storage.reports import listing, lookup, related
from storage.reports import runs as run_reports
from storage.states import Reason, State
from storage.tables import (
    Fork,
    Goal,
    InboxEntry,
    Notice,
    Question,
    Record,
    Reply,
    Request,
    Run,
    Session,
    Steer,
    StoredDecision,
    Terminal,
    Turn,
    Witness,
)
from storage.values import Discussion, RequestContent, Trace

INTERVENTIONS = (
    *lookup.COMMAND_RECORDS,
    RecordKind.DISMISSED,
    RecordKind.KILL_ASKED,
    RecordKind.TERMINAL_KEPT,
    RecordKind.RETRY_ASKED,
    RecordKind.WITHDRAWN,
    RecordKind.TAKEN_OVER,
    RecordKind.HANDED_BACK,
)

_REQUEST_ID: BindParameter[str] = bindparam("request")
_RELEVANT = col(Record.kind).in_(
    (
        RecordKind.TURN_ENDED,
        RecordKind.REPORTED,
        RecordKind.CHECKED,
        RecordKind.SET_UP,
        RecordKind.GAVE_UP,
        RecordKind.ALARM,
        RecordKind.MOVED,
        RecordKind.REPLY_SENT,
        RecordKind.SOURCE_DIFFERED,
        *INTERVENTIONS,
    )
)
_RECORDS = select(Record).where(Record.request_id == _REQUEST_ID, _RELEVANT).order_by(col(Record.id))
_DECISIONS = select(StoredDecision).where(StoredDecision.request_id == _REQUEST_ID).order_by(col(StoredDecision.id))
_REPLIES = select(Notice, Reply).join(Reply).where(Notice.request_id == _REQUEST_ID).order_by(col(Reply.id))
_NATIVE_TURNS = select(Turn.native_id).where(Turn.request_id == _REQUEST_ID)
_WITNESSED = select(Witness).where(col(Witness.native_turn_id).in_(_NATIVE_TURNS)).order_by(col(Witness.at))
_TERMINALS = select(Terminal).join(Turn).where(Turn.request_id == _REQUEST_ID)


@dataclass(frozen=True)
class ShownCall:
    """This describes one tool call whose start the witness saw."""

    seen: Witness
    command: str | None
    returned: bool
    terminal: Terminal | None
    trace: Trace | None


@dataclass(frozen=True)
class Asked:
    question: Question
    subject: Any
    answer: str | None


@dataclass(frozen=True)
class Intervention:
    """An intervention is the record of a stop or a similar action, with the inbox entry that caused it, if any."""

    record: Record
    entry: InboxEntry | None = None
    event: Any = None
    while_held: bool = False

    @property
    def by(self) -> str | None:
        """A command's record names only its message or click. Lark does not say who recalled a message."""
        if self.record.kind not in lookup.COMMAND_RECORDS:
            return cast(str | None, self.record.facts["by"])
        match self.event:
            case {"sender": {"sender_id": {"open_id": str(person)}}} | {"operator": {"open_id": str(person)}}:
                return person
        return None


@dataclass(frozen=True)
class ReplyPart:
    """This holds one part of a reply, as it was sent and as it was read back."""

    notice: Notice
    reply: Reply
    sent: Any
    read_back: Any
    sent_at: float | None
    """This is when Lark was known to have it."""


@dataclass(frozen=True)
class RequestHistory:
    summary: listing.Summary
    children: list[listing.Summary]
    prompts: dict[str, Any]
    """This maps each turn's id to what the agent was told."""
    edits: list[tuple[Record, str | None]]
    dropped: list[Record]
    """These records say that it did not start, because its message had been edited or recalled."""
    obstacles: list[related.Obstacle]
    referents: dict[tuple[int, str], related.Referent]
    """This has what each id in a decision refers to, by the decision's own id and that one."""
    repeated_by: str | None
    turns: list[Turn]
    endings: dict[str, dict[str, Any]]
    """This maps each turn's id to the facts of its end."""
    reports: dict[str, Any]
    """This maps each turn's id to its report."""
    calls: list[ShownCall]
    questions: list[Asked]
    steers: list[tuple[Steer, str | None]]
    interventions: list[Intervention]
    faults: list[Record]
    decisions: list[StoredDecision]
    told: list[ReplyPart]
    fork: Fork | None
    proposal: Any
    goal: Goal | None
    checks: list[tuple[Record, Any]]
    set_ups: list[tuple[Record, Any]]
    passing: Steer | None
    """The request became this correction, if it was passed to a running turn."""
    run: Run | None
    discussion: Discussion | None
    names: dict[str, str] = field(default_factory=dict)
    """This has the name of each person who has acted, if it is known."""

    @property
    def request(self) -> Request:
        return self.summary.request

    @property
    def session(self) -> Session:
        return self.summary.session

    @property
    def content(self) -> RequestContent:
        return self.summary.content


def read(tx: Tx, request_id: str) -> RequestHistory | None:
    request = tx.get(Request, requests.source_of(tx, request_id))
    return of(tx, request) if request else None


def of(tx: Tx, request: Request) -> RequestHistory:
    (summary,), turns = listing.summaries(tx, [request.id]), requests.turns_of(tx, request.id)
    session, records = summary.session, tx.all(_RECORDS, request=request.id)
    decisions = tx.all(_DECISIONS, request=request.id)
    sent_at = {it.facts.get("uuid"): it.at for it in records if it.kind == RecordKind.REPLY_SENT}
    run = runs.with_source(tx, request.source_id)
    announced = run_reports.messages(tx, run) if run and not request.parent_id else []
    story = RequestHistory(
        summary=summary,
        children=listing.summaries(tx, summary.children) if summary.children else [],
        prompts={turn.id: _content(tx, turn.prompt_id) for turn in turns},
        edits=edits.of_source(tx, request.source_id),
        dropped=[it for it in records if it.kind == RecordKind.SOURCE_DIFFERED],
        obstacles=list(related.obstacles(tx, request, session)),
        referents=dict(_referents(tx, session, decisions)),
        repeated_by=related.repeat_of(tx, request) if summary.reason is Reason.SUPERSEDED else None,
        run=run,
        discussion=discussions.of_request(tx, request.id),
        fork=forks.of_request(tx, request.id),
        proposal=forks.proposal_of(tx, request.id),
        goal=tx.get(Goal, request.id),
        checks=[(it, _content(tx, it.content_id)) for it in records if it.kind == RecordKind.CHECKED],
        set_ups=[(it, _content(tx, it.content_id)) for it in records if it.kind == RecordKind.SET_UP],
        passing=steers.passing(tx, request.id),
        turns=turns,
        endings={it.facts["turn"]: it.facts for it in records if it.kind == RecordKind.TURN_ENDED},
        reports={it.facts["turn"]: _content(tx, it.content_id) for it in records if it.kind == RecordKind.REPORTED},
        calls=_calls(tx, request.id, turns),
        questions=[
            Asked(question, _content(tx, question.content_id), _content(tx, question.answer_id))
            for question in questions.of_turns(tx, turns)
        ],
        steers=[(steer, _content(tx, steer.content_id)) for steer in steers.of_turns(tx, turns)],
        interventions=list(_interventions(tx, request, session, records)),
        faults=[it for it in records if it.kind in (RecordKind.GAVE_UP, RecordKind.ALARM)],
        decisions=decisions,
        told=[
            _part(tx, notice, reply, sent_at.get(reply.uuid))
            for notice, reply in (*announced, *tx.all(_REPLIES, request=request.id))
        ],
    )
    return replace(story, names=people.names_of(tx, filter(None, _actors(story))))


def _part(tx: Tx, notice: Notice, reply: Reply, sent_at: float | None) -> ReplyPart:
    return ReplyPart(notice, reply, _content(tx, reply.content_id), _content(tx, reply.readback_id), sent_at)


def _actors(story: RequestHistory) -> Iterator[str | None]:
    yield from (story.request.owner, story.goal.allowed_by if story.goal else None)
    yield from (child.request.owner for child in story.children)
    yield from (asked.question.answered_by for asked in story.questions)
    yield from (steer.sender for steer, _ in story.steers)
    yield from (call.terminal.killed_by for call in story.calls if call.terminal)
    yield from (intervention.by for intervention in story.interventions)


def _referents(
    tx: Tx, session: Session, decisions: list[StoredDecision]
) -> Iterator[tuple[tuple[int, str], related.Referent]]:
    for decision in decisions:
        readback = decision.evidence.get("readback") or {"findings": [], "excuses": []}
        for ref in {it["ref"] for it in (*readback["findings"], *readback["excuses"]) if it["ref"]}:
            if found := related.referent(tx, session.id, ref, decision.at):
                yield (decision.id, ref), found


def _calls(tx: Tx, request_id: str, turns: list[Turn]) -> list[ShownCall]:
    witnessed = tx.all(_WITNESSED, request=request_id)
    traced = {seen.id: trace for seen, trace in traces.with_calls(tx, turns)}
    returned = {seen.call_id for seen in witnessed if not seen.before}
    terminals = {terminal.call_id: terminal for terminal in tx.all(_TERMINALS, request=request_id)}
    return [
        ShownCall(
            seen,
            _content(tx, seen.content_id),
            seen.call_id in returned,
            terminals.get(seen.call_id),
            traced.get(seen.id),
        )
        for seen in witnessed
        if seen.before
    ]


def _interventions(tx: Tx, request: Request, session: Session, records: list[Record]) -> Iterator[Intervention]:
    # If the work was dismissed, its one stop only carries out the dismissal.
    dismissed = any(record.kind == RecordKind.DISMISSED for record in records)
    held = False
    for record in records:
        if record.kind == RecordKind.MOVED:
            held = record.facts["now"] == State.HELD
        if record.kind in INTERVENTIONS and not (dismissed and record.kind == RecordKind.STOP_ASKED):
            ordered = record.kind in lookup.COMMAND_RECORDS and record.facts["by"]
            entry = _entry_behind(tx, record, request, session) if ordered else None
            yield Intervention(record, entry, _content(tx, entry.content_id) if entry else None, held)


def _entry_behind(tx: Tx, order: Record, request: Request, session: Session) -> InboxEntry | None:
    """Return the inbox entry that caused a record.

    The record names a command directly. A click or a recall is the last entry of the chat that was read by then.
    """
    if order.facts["by"] != request.source_id and (command := inbox.message(tx, order.facts["by"])):
        return command
    chats = col(InboxEntry.chat_id).in_({session.chat_id, takeovers.chat_of(tx, request)})
    read_by_then = select(InboxEntry).where(chats, col(InboxEntry.consumed_at) <= order.at)
    return tx.first(read_by_then.order_by(col(InboxEntry.consumed_at).desc()))


def _content(tx: Tx, content_id: int | None) -> Any:
    return None if content_id is None else journal.content(tx, content_id)
