"""A request's story as JSON. These keys are public: they may be added to, but not renamed or removed.

Where retention has erased some content, its key is null and the object that holds it has `"erased": true`.
"""

from dataclasses import asdict
from datetime import UTC, datetime
from typing import Any

from core.agents import registry
from core.turns import prompts
from storage.audit.kinds import RecordKind
from storage.queries import requests, usage
from storage.reports.listing import Summary
from storage.reports.lookup import COMMAND_RECORDS
from storage.reports.request_history import Asked, Intervention, ReplyPart, RequestHistory, ShownCall
from storage.states import Choice, ForkOutcome, NoticeKind, QuestionStatus
from storage.tables import Fork, Goal, Record, Request, Run, Session, Steer, StoredDecision, Turn
from storage.values import Discussion, RequestContent

Json = dict[str, Any]
Items = dict[str, tuple[str | None, int | None]]
"""The status and exit code of each call in the agent's history of a turn."""


def of(story: RequestHistory) -> Json:
    materials = _materials(story)
    return summary(story.summary) | {
        "names": story.names,
        "source_id": story.request.source_id,
        "messages": [it.id for it in story.content.messages(story.request.source_id)],
        "run": story.run
        and run(story.run) | {"event": story.content.event or None, "body": story.content.payload or None},
        "passed_to": story.passing and {"turn": story.passing.turn_id, "status": story.passing.status},
        "children": [_child(it) for it in story.children],
        "superseded_by": story.repeated_by,
        "waits_on": [asdict(it) for it in story.obstacles],
        "quoted": story.content.quoted
        and {"message_id": story.content.quoted, "message": materials.get("quoted_message")},
        "forwarded": [message for it in materials.get("attached", ()) for message in it.get("forwarded", ())],
        "edits": [
            {"message_id": it.facts["message"], "text": text, "erased": text is None, "at": time(it.at)}
            for it, text in story.edits
        ],
        "not_started": next(({"reason": it.facts["reason"], "at": time(it.at)} for it in story.dropped), None),
        "attachments": [{"kind": it.kind, "name": it.name} for it in story.content.attachments],
        "context": story.discussion and _discussion(story.discussion),
        "turns": [_turn(turn, story) for turn in story.turns],
        "fork": story.fork and _fork(story.fork, story.proposal),
        "goal": story.goal and _goal(story.goal),
        "checks": [{"turn": record.facts["turn"], **_command(record, result)} for record, result in story.checks],
        "set_ups": [_command(record, result) for record, result in story.set_ups],
        "usage": asdict(usage.of([*story.turns, *filter(None, [story.fork])])),
        "questions": [_question(asked) for asked in story.questions],
        "interventions": [_intervention(it) for it in story.interventions],
        "faults": [{"kind": it.kind, **it.facts, "at": time(it.at)} for it in story.faults],
        "decisions": [_decision(decision, story) for decision in story.decisions],
        "replies": [_told(told, story) for told in story.told if told.notice.kind is NoticeKind.ANSWER],
        "notices": [_told(told, story) for told in story.told if told.notice.kind is not NoticeKind.ANSWER],
    }


def summary(it: Summary) -> Json:
    return heading(it.request, it.session, it.content, it.owner_name) | {
        "status": it.status,
        "reason": it.reason,
        "reasons": it.reasons,
        "verdict": it.verdict,
        "parent": it.request.parent_id,
        "continued_by": it.children,
        "acts_on": it.content.basis and it.content.basis.purpose,
    }


def heading(request: Request, session: Session, content: RequestContent, owner_name: str | None) -> Json:
    erased = content is requests.ERASED
    return {
        "message_id": request.id,
        "state": request.state,
        "text": None if erased else content.text,
        "erased": erased,
        "owner": request.owner,
        "owner_name": owner_name,
        "chat_id": session.chat_id,
        "project": session.project,
        "host": session.host or None,
        "agent": session.agent,
        "at": time(request.created_at),
    }


def run(it: Run) -> Json:
    return {"id": it.id, "kind": it.kind, "name": it.name or None, "goal": it.is_goal, "at": time(it.ordered_at)}


def time(seconds: float | None) -> str | None:
    return None if seconds is None else datetime.fromtimestamp(seconds, UTC).isoformat(timespec="milliseconds")


def _materials(story: RequestHistory) -> Json:
    """What came with the message is kept only in the prompt of its first turn."""
    prompt = story.turns and story.content.needs_fetching and story.prompts[story.turns[0].id]
    return prompts.materials_in(prompt["text"]) if prompt else {}


def _child(it: Summary) -> Json:
    whole = summary(it)
    return {key: whole[key] for key in ("message_id", "status", "owner", "acts_on", "at")}


def _turn(turn: Turn, story: RequestHistory) -> Json:
    ending = story.endings.get(turn.id, {})
    items = {key: (status, code) for key, status, code in ending["items"]} if "items" in ending else None
    calls = [call for call in story.calls if call.seen.native_turn_id == turn.native_id]
    asked = (it.question for it in story.questions if it.question.turn_id == turn.id and it.question.kind.approval)
    approvals = {it.call_id: it.choice or it.status for it in asked}
    witnessed = {call.seen.call_id for call in calls}
    return {
        "id": turn.id,
        "native_thread_id": turn.thread_id,
        "native_turn_id": turn.native_id,
        "status": turn.status,
        "failure": ending.get("failure"),
        "refused": turn.refused,
        "cut_off": turn.cut_off,
        "model": turn.model,
        "at": time(turn.started_at),
        "ended_at": time(turn.ended_at),
        "prompt": (story.prompts[turn.id] or {}).get("text"),
        "calls": [_call(call, items, story.session.agent, approvals.get(call.seen.call_id)) for call in calls],
        "unwitnessed": [
            {"id": key, "status": status, "exit_code": code}
            for key, (status, code) in (items or {}).items()
            if key not in witnessed
        ],
        "steers": [_steer(steer, text) for steer, text in story.steers if steer.turn_id == turn.id],
        "report": story.reports.get(turn.id),
        "erased": turn.id in story.reports and story.reports[turn.id] is None,
        "usage": asdict(usage.of([turn])),
    }


def _call(call: ShownCall, items: Items | None, agent: str, approval: str | None) -> Json:
    """`items` is None if the turn has not ended, or its end was recorded without them."""
    seen, terminal, effect = call.seen, call.terminal, registry.kind_of(agent)(call.seen.tool).has_effect
    status, exit_code = (items or {}).get(seen.call_id, (None, None))
    if terminal and terminal.ended_at is None:
        status, exit_code = "running", None
    elif terminal:
        status, exit_code = {None: "ended", 0: "completed"}.get(terminal.exit_code, "failed"), terminal.exit_code
    # A call that asks for more access may have run without it first.
    unapproved = approval in (Choice.DECLINE, QuestionStatus.VOID) and not (call.returned or terminal)
    return {
        "id": seen.call_id,
        "tool": seen.tool,
        "command": call.command or None,
        "erased": call.command is None,
        "at": time(seen.at),
        "effect": effect,
        "status": status,
        "exit_code": exit_code,
        "returned": call.returned,
        "approval": approval,
        "never_ran": status == "declined" or (unapproved and exit_code is None and status != "completed"),
        "killed_by": terminal.killed_by if terminal and status not in ("running", "completed") else None,
        "trace": call.trace
        and {"changed": call.trace.changed, "files": [*call.trace.files], "reach": call.trace.reach},
        "background": terminal is not None,
        "witness_only": None if items is None else effect and not terminal and seen.call_id not in items,
    }


def _goal(goal: Goal) -> Json:
    return {
        "allowed_by": goal.allowed_by,
        "rounds": goal.rounds,
        "tokens": goal.tokens,
        "ended_at": time(goal.ended_at),
    }


def _command(record: Record, result: Json | None) -> Json:
    return {
        "command": result and result["command"],
        "exit_code": record.facts["exit_code"],
        "output": result and result["output"],
        "erased": result is None,
        "at": time(record.at),
    }


def _steer(steer: Steer, text: str | None) -> Json:
    return {
        "message_id": steer.request_id or steer.id,
        "by": steer.sender,
        "text": text,
        "erased": text is None,
        "status": steer.status,
        "at": time(steer.at),
    }


def _question(asked: Asked) -> Json:
    question = asked.question
    return {
        "turn": question.turn_id,
        "call": question.call_id,
        "kind": question.kind,
        "subject": asked.subject,
        "erased": asked.subject is None,
        "status": question.status,
        "choice": question.choice,
        "answer": asked.answer,
        "answered_by": question.answered_by,
        "at": time(question.asked_at),
        "closed_at": time(question.closed_at),
    }


def _intervention(it: Intervention) -> Json:
    facts, ordered = it.record.facts, it.record.kind in COMMAND_RECORDS
    stops_held_work = it.record.kind == RecordKind.STOP_ASKED and it.while_held
    return {
        "kind": it.record.kind,
        "dismissal": it.record.kind == RecordKind.DISMISSED or stops_held_work,
        "by": it.by,
        "erased": it.entry is not None and it.event is None,
        "via": it.entry.kind if it.entry else None,
        "message_id": facts["by"] if ordered else None,
        "why": facts.get("why") or facts.get("reason"),
        "call": facts.get("call"),
        "at": time(it.record.at),
    }


def _discussion(discussion: Discussion) -> Json:
    return {
        "messages": None if discussion.erased else [asdict(message) for message in discussion.messages],
        "images": None if discussion.erased else discussion.images,
        "cut_short": None if discussion.erased else discussion.cut_short,
        "gap": discussion.gap,
        "erased": discussion.erased,
    }


def _fork(fork: Fork, result: object) -> Json:
    unreleased = "owed" if fork.failures else "pending"
    return {
        "purpose": fork.purpose,
        "native_thread_id": fork.thread_id,
        "source_thread_id": fork.source_thread,
        "through_native_turn_id": fork.through,
        "input_sha256": fork.input_sha256,
        "outcome": fork.outcome,
        "result": result,
        "erased": fork.outcome is ForkOutcome.CONVERTED and result is None,
        "usage": asdict(usage.of([fork])),
        "clean_up": "done" if fork.released_at else unreleased,
        "failures": fork.failures,
        "released_by": fork.released_by,
        "at": time(fork.at),
    }


def _decision(decision: StoredDecision, story: RequestHistory) -> Json:
    return {
        "action": decision.action,
        "reason": decision.reason,
        "released_by": decision.release,
        "inventory_sha256": decision.inventory_sha256,
        "rules": decision.evidence.get("rules"),
        "at": time(decision.at),
        "evidence": decision.evidence,
        "refs": {ref: asdict(it) for (of_decision, ref), it in story.referents.items() if of_decision == decision.id},
    }


def _arrival(told: ReplyPart, update: bool) -> float | None:
    """A send may have succeeded long before Carryon learned of it. Lark keeps only a card's first time."""
    times = [at for at in (told.sent_at, None if update else told.reply.shown_at) if at]
    return max(min(times), told.notice.at) if told.reply.message_id and times else None


def _told(told: ReplyPart, story: RequestHistory) -> Json:
    earlier = (it.reply.message_id for it in story.told if it.reply.id < told.reply.id)
    update = told.reply.message_id is not None and told.reply.message_id in earlier
    return {
        "kind": told.notice.kind,
        "turn": told.notice.turn_id,
        "part": told.reply.part,
        "uuid": told.reply.uuid,
        "message_id": told.reply.message_id,
        "verdict": told.reply.verdict,
        "problem": told.reply.problem,
        "degraded": told.reply.degraded,
        "at": time(told.notice.at),
        "arrived_at": time(_arrival(told, update)),
        "update": update,
        "chat_id": told.notice.chat_id,
        "reply_to": told.reply.parent_id,
        "sent": told.sent,
        "read_back": told.read_back,
        "erased": told.sent is None,
    }
