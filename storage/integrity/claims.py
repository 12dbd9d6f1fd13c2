"""A claim is what an audit record says about a row of another table, since those rows are not chained.

The record that creates a row `opens` it, and later records `update` it. So the records alone give the expected values
of each row. A transaction that changes one of these columns must append a record that is listed here.
"""

from collections.abc import Callable
from dataclasses import dataclass, fields
from enum import Enum
from typing import Any

from storage.audit.kinds import RecordKind
from storage.integrity.raw import Row
from storage.states import QuestionStatus, ScheduleState, State, TurnStatus
from storage.values import Usage


class View(Enum):
    """A view selects some columns of a table.

    Records refer to a row by its `name`. Rows that share a name are matched in order.
    """

    REQUEST = """
        SELECT r.id AS name, r.owner, r.session_id, r.parent_id, r.content_id, r.state,
               CASE WHEN r.source_id <> COALESCE(parent.source_id, r.id) THEN r.source_id END AS source_id
        FROM requests r LEFT JOIN requests parent ON parent.id = r.parent_id"""
    """A request's source should be its parent's source, or else its own id. The view shows only any other source."""
    JOINED_MESSAGE = "SELECT id AS name, request_id FROM joined_messages"
    SESSION = "SELECT id AS name, chat_id, project, agent FROM sessions"
    TURN = """
        SELECT id AS name, request_id, prompt_id, runtime_id, thread_id, native_id, status, refused, cut_off,
               input_tokens, cached_tokens, output_tokens
        FROM turns"""
    DECISION_OF_REQUEST = """
        SELECT request_id AS name, action, reason, release, inventory_sha256, CAST(evidence AS TEXT) AS evidence
        FROM decisions ORDER BY id"""
    QUESTION = """
        SELECT q.id AS name, request_id, call_id, content_id, answered_by, choice, answer_id,
               CASE WHEN q.kind = 'secret' AND q.status = 'answered' THEN 'open' ELSE q.status END AS status
        FROM questions q LEFT JOIN turns ON turns.id = turn_id"""
    """A question that asks for a secret is answered as soon as it is asked, and that answer has no record."""
    REPLY_TO_NOTICE = """
        SELECT notice_id AS name, request_id, uuid, replies.content_id, degraded
        FROM replies LEFT JOIN notices ON notices.id = notice_id ORDER BY notice_id, part"""
    REPLY = "SELECT uuid AS name, message_id, verdict, problem, readback_id FROM replies"
    NOTICE_WITH_CONTENT = "SELECT content_id AS name, kind, chat_id, request_id, turn_id FROM notices"
    ENTRY_WITH_CONTENT = "SELECT content_id AS name, kind, key, chat_id FROM inbox"
    NAME_WITH_CONTENT = "SELECT content_id AS name, person FROM names"
    DISCUSSION_OF_REQUEST = "SELECT request_id AS name, content_id, gap FROM discussions"
    STEER_WITH_CONTENT = "SELECT content_id AS name, turn_id, sender, request_id FROM steers"
    STEER = "SELECT id AS name, status FROM steers WHERE status IN ('taken', 'missed')"
    CALL_WITH_CONTENT = """
        SELECT content_id AS name, thread_id, native_turn_id, call_id, tool FROM witness WHERE before"""
    GOAL_OF_REQUEST = "SELECT request_id AS name, allowed_by, rounds, tokens FROM goals"
    RUN = """
        SELECT id AS name, kind, name AS ordered_by, key_sha256, project, chat_id, in_group, owner, is_goal, content_id,
               message_id, session_id, failure
        FROM runs"""
    SCHEDULE = """
        SELECT id AS name, config_name, key, source_id, project, chat_id, in_group, owner, is_goal, cron, timezone,
               content_id, state
        FROM schedules"""
    GRANT = "SELECT id AS name, project, person, chat_id, excludes, made_by, made_at, ended_by FROM grants"
    MEMBER = "SELECT chat_id || ' ' || person AS name, person FROM members"
    TENANT_OF_APP = "SELECT app_id AS name, key FROM tenants"
    ACCESS_REQUEST = "SELECT id AS name, person, chat_id, in_group, decision, decided_by FROM access_requests"
    TAKEOVER = "SELECT request_id AS name, chat_id, message_id FROM takeovers"
    TRACE = "SELECT witness_id AS name, changed, reach, left_open, concluded, files_id FROM traces"
    FORK = """
        SELECT id AS name, request_id, purpose, source_thread, through, input_sha256, thread_id, outcome, released_by,
               input_tokens, cached_tokens, output_tokens
        FROM forks"""
    PROPOSAL_OF_REQUEST = "SELECT request_id AS name, purpose, content_id FROM proposals"

    @property
    def lasting(self) -> bool:
        """Return whether a row keeps its name permanently. A reply that is revised gets a new uuid."""
        return self is not View.REPLY


@dataclass(frozen=True)
class Claim:
    view: View
    name: object
    values: dict[str, object]
    place: int | None
    """This is the index of the updated row among the rows with this name. It is None if the claim opens a row."""


def opens(view: View, name: object, /, **values: object) -> Claim:
    return Claim(view, name, values, None)


def updates(view: View, name: object, place: int = 0, /, **values: object) -> Claim:
    return Claim(view, name, values, place)


def of(record: Row) -> list[Claim]:
    """Return a record's claims. Raise LookupError or TypeError if its facts do not fit its kind."""
    claims = _CLAIMS.get(record["kind"])
    return claims(record["request_id"], record["content_id"], record["facts"]) if claims else []


def _some(facts: Row, *names: str) -> Row:
    return {name: facts[name] for name in names}


def _session(facts: Row) -> Claim:
    agent = facts.get("agent", "codex")  # The records from before there were several agents name none.
    return opens(View.SESSION, facts["session"], chat_id=facts["chat"], project=facts["project"], agent=agent)


def _unsent(uuid: str) -> Claim:
    return opens(View.REPLY, uuid, message_id=None, verdict=None, readback_id=None)


_TOKENS = [count.name for count in fields(Usage)]
_WAITED = ("refused", "cut_off")
_CLAIMS: dict[str, Callable[[Any, Any, Row], list[Claim]]] = {
    RecordKind.RECEIVED: lambda _, content, f: [
        opens(View.ENTRY_WITH_CONTENT, content, kind=f["entry"], key=f["key"], chat_id=f["chat"])
    ],
    RecordKind.NAMED: lambda _, content, f: [opens(View.NAME_WITH_CONTENT, content, person=f["person"])],
    RecordKind.DISCUSSION_PASSED: lambda request, content, f: [
        opens(View.DISCUSSION_OF_REQUEST, request, content_id=content, gap=f["gap"])
    ],
    RecordKind.SESSION_OPENED: lambda _, __, f: [_session(f)],
    RecordKind.SESSION_FORKED: lambda _, __, f: [_session(f)],
    RecordKind.FORK_ORDERED: lambda request, _, f: [
        opens(
            View.FORK,
            f["fork"],
            request_id=request,
            purpose=f["purpose"],
            source_thread=f["source"],
            thread_id=None,
            outcome=None,
            released_by=None,
        )
    ],
    RecordKind.FORK_INTENDED: lambda _, __, f: [updates(View.FORK, f["fork"], **_some(f, "through", "input_sha256"))],
    RecordKind.FORK_ADOPTED: lambda _, __, f: [updates(View.FORK, f["fork"], thread_id=f["thread"])],
    RecordKind.FORK_CONCLUDED: lambda _, __, f: [updates(View.FORK, f["fork"], **_some(f, "outcome", *_TOKENS))],
    RecordKind.FORK_RELEASED: lambda _, __, f: [updates(View.FORK, f["fork"], released_by=f["how"])],
    RecordKind.PROPOSED: lambda request, content, f: [
        opens(View.PROPOSAL_OF_REQUEST, request, purpose=f["purpose"], content_id=content)
    ],
    RecordKind.REQUESTED: lambda request, content, f: [
        opens(
            View.REQUEST,
            request,
            owner=f["owner"],
            session_id=f["session"],
            parent_id=f["parent"],
            content_id=content,
            state=State.QUEUED,
            source_id=None,
        ),
    ],
    RecordKind.JOINED: lambda request, content, f: [
        opens(View.JOINED_MESSAGE, f["message"], request_id=request),
        updates(View.REQUEST, request, content_id=content),
    ],
    RecordKind.JOINED_RECALLED: lambda request, content, _: [updates(View.REQUEST, request, content_id=content)],
    RecordKind.MOVED: lambda request, _, f: [updates(View.REQUEST, request, state=f["now"])],
    RecordKind.TURN_INTENDED: lambda request, content, f: [
        opens(
            View.TURN,
            f["turn"],
            request_id=request,
            prompt_id=content,
            runtime_id=f["runtime"],
            native_id=None,
            status=TurnStatus.STARTING,
        ),
    ],
    RecordKind.TURN_RESENT: lambda _, __, f: [updates(View.TURN, f["turn"], runtime_id=f["runtime"])],
    RecordKind.TURN_STARTED: lambda _, __, f: [
        updates(View.TURN, f["turn"], thread_id=f["thread"], native_id=f["native"], status=TurnStatus.RUNNING)
    ],
    RecordKind.TURN_ENDED: lambda _, __, f: [
        updates(View.TURN, f["turn"], **_some(f, "status", *_TOKENS), **{it: f.get(it, False) for it in _WAITED})
    ],
    RecordKind.GOAL_ALLOWED: lambda request, _, f: [
        opens(View.GOAL_OF_REQUEST, request, **_some(f, "allowed_by", "rounds", "tokens"))
    ],
    RecordKind.RUN_ORDERED: lambda run, content, f: [
        opens(
            View.RUN,
            run,
            ordered_by=f["run"]["name"],
            content_id=content,
            message_id=None,
            session_id=None,
            failure=None,
            **_some(f["run"], "kind", "key_sha256", "project", "chat_id", "in_group", "owner", "is_goal"),
        )
    ],
    RecordKind.RUN_POSTED: lambda run, _, f: [updates(View.RUN, run, message_id=f["message"])],
    RecordKind.RUN_ADMITTED: lambda run, _, f: [updates(View.RUN, run, session_id=f["session"])],
    RecordKind.RUN_FAILED: lambda run, _, f: [updates(View.RUN, run, failure=f["failure"])],
    RecordKind.SCHEDULE_PROPOSED: lambda _, content, f: [
        opens(
            View.SCHEDULE,
            f["schedule"],
            content_id=content,
            state=ScheduleState.PROPOSED,
            **_some(f, "config_name", "key", "source_id", "project", "chat_id", "in_group", "owner"),
            **_some(f, "is_goal", "cron", "timezone"),
        )
    ],
    RecordKind.SCHEDULE_MOVED: lambda _, __, f: [updates(View.SCHEDULE, f["schedule"], state=f["now"])],
    RecordKind.GRANT_MADE: lambda _, __, f: [
        opens(
            View.GRANT,
            f["grant"],
            chat_id=f["chat"],
            made_by=f["by"],
            ended_by=None,
            **_some(f, "project", "person", "excludes", "made_at"),
        )
    ],
    RecordKind.GRANT_ENDED: lambda _, __, f: [updates(View.GRANT, f["grant"], ended_by=f["by"])],
    RecordKind.MEMBER_SEEN: lambda _, __, f: [opens(View.MEMBER, f"{f['chat']} {f['person']}", person=f["person"])],
    RecordKind.TENANT_SEEN: lambda _, __, f: [opens(View.TENANT_OF_APP, f["app"], key=f["key"])],
    RecordKind.ACCESS_ASKED: lambda _, __, f: [
        opens(
            View.ACCESS_REQUEST,
            f["asked"],
            chat_id=f["chat"],
            decision=None,
            decided_by=None,
            **_some(f, "person", "in_group"),
        )
    ],
    RecordKind.ACCESS_DECIDED: lambda _, __, f: [
        updates(View.ACCESS_REQUEST, f["asked"], decision=f["decision"], decided_by=f["by"])
    ],
    RecordKind.TAKEN_OVER: lambda _, __, f: [
        opens(View.TAKEOVER, f["request"], chat_id=f["chat"], message_id=f["message"])
    ],
    RecordKind.WITNESSED: lambda _, content, f: [
        opens(
            View.CALL_WITH_CONTENT,
            content,
            call_id=f["call"],
            tool=f["tool"],
            thread_id=f["thread"],
            native_turn_id=f["native"],
        ),
    ],
    RecordKind.TRACED: lambda _, content, f: [
        opens(View.TRACE, f["witness_id"], files_id=content, **_some(f, "changed", "reach", "left_open", "concluded"))
    ],
    RecordKind.STEERED: lambda _, content, f: [
        opens(View.STEER_WITH_CONTENT, content, turn_id=f["turn"], sender=f["by"], request_id=f.get("passed"))
    ],
    RecordKind.STEER_SETTLED: lambda _, __, f: [opens(View.STEER, f["steer"], status=f["status"])],
    RecordKind.ASKED: lambda request, content, f: [
        opens(
            View.QUESTION,
            f["question"],
            request_id=request,
            content_id=content,
            call_id=f["call"],
            status=QuestionStatus.OPEN,
            answered_by=None,
            choice=None,
            answer_id=None,
        )
    ],
    RecordKind.ANSWERED: lambda _, content, f: [
        updates(
            View.QUESTION,
            f["question"],
            answered_by=f["by"],
            choice=f["choice"],
            answer_id=content,
            status=QuestionStatus.ANSWERED,
        ),
    ],
    RecordKind.ANSWER_SUBMITTED: lambda _, __, f: [
        updates(View.QUESTION, f["question"], status=QuestionStatus.SUBMITTED)
    ],
    RecordKind.QUESTION_VOID: lambda _, __, f: [updates(View.QUESTION, f["question"], status=QuestionStatus.VOID)],
    RecordKind.DECIDED: lambda request, _, f: [
        opens(
            View.DECISION_OF_REQUEST, request, **_some(f, "action", "reason", "release", "inventory_sha256", "evidence")
        )
    ],
    RecordKind.NOTICE: lambda request, content, f: [
        opens(
            View.NOTICE_WITH_CONTENT,
            content,
            kind=f["notice"],
            chat_id=f["chat"],
            request_id=request,
            turn_id=f["turn"],
        )
    ],
    RecordKind.REPLY_RENDERED: lambda request, content, f: [
        opens(View.REPLY_TO_NOTICE, f["notice"], request_id=request, uuid=f["uuid"], content_id=content, degraded=None),
        _unsent(f["uuid"]),
    ],
    RecordKind.REPLY_REVISED: lambda _, content, f: [
        updates(
            View.REPLY_TO_NOTICE,
            f["notice"],
            f["part"] - 1,
            uuid=f["uuid"],
            content_id=content,
            **(_some(f, "degraded") if f["degraded"] else {}),
        ),
        _unsent(f["uuid"]),
    ],
    RecordKind.REPLY_SENT: lambda _, __, f: [updates(View.REPLY, f["uuid"], message_id=f["message"])],
    RecordKind.REPLY_CHECKED: lambda _, content, f: [
        updates(View.REPLY, f["uuid"], readback_id=content, **_some(f, "verdict", "problem"))
    ],
}
