"""A request's story as JSON. These keys are public: they may be added to, but not renamed or removed."""

from dataclasses import asdict
from datetime import UTC, datetime
from typing import Any

from storage import usage
from storage.states import NoticeKind
from storage.story import Story, Told
from storage.tables import Decision, Question, Turn
from storage.values import Subject


def of(story: Story) -> dict[str, Any]:
    request = story.request
    return {
        "message_id": request.id,
        "state": request.state,
        "text": story.ask.text,
        "owner": request.owner,
        "chat_id": story.session.chat_id,
        "project": story.session.project,
        "source_id": request.source_id,
        "parent": request.parent_id,
        "continued_by": story.children,
        "at": _time(request.created_at),
        "turns": [_turn(turn, story) for turn in story.turns],
        "usage": asdict(usage.of(story.turns)),
        "questions": [_question(*asked) for asked in story.questions],
        "decisions": [_decision(decision) for decision in story.decisions],
        "replies": [_told(told) for told in story.told if told.notice.kind is NoticeKind.ANSWER],
        "notices": [_told(told) for told in story.told if told.notice.kind is not NoticeKind.ANSWER],
    }


def _turn(turn: Turn, story: Story) -> dict[str, Any]:
    report = story.reports.get(turn.id)
    return {
        "id": turn.id,
        "native_thread_id": turn.thread_id,
        "native_turn_id": turn.native_id,
        "status": turn.status,
        "at": _time(turn.started_at),
        "ended_at": _time(turn.ended_at),
        "calls": [
            {"id": call.call_id, "tool": call.tool, "command": command or None}
            for call, command in story.calls
            if call.native_turn_id == turn.native_id
        ],
        "steers": [
            {"message_id": steer.id, "by": steer.sender, "text": text, "status": steer.status}
            for steer, text in story.steers
            if steer.turn_id == turn.id
        ],
        "report": asdict(report) if report else None,
    }


def _question(question: Question, subject: Subject, answer: str | None) -> dict[str, Any]:
    return {
        "turn": question.turn_id,
        "call": question.call_id,
        "subject": asdict(subject),
        "status": question.status,
        "choice": question.choice,
        "answer": answer,
        "answered_by": question.answered_by,
        "at": _time(question.asked_at),
    }


def _decision(decision: Decision) -> dict[str, Any]:
    return {
        "action": decision.action,
        "reason": decision.reason,
        "released_by": decision.release,
        "inventory_sha256": decision.inventory_sha256,
        "at": _time(decision.at),
        "evidence": decision.evidence,
    }


def _told(told: Told) -> dict[str, Any]:
    return {
        "kind": told.notice.kind,
        "turn": told.notice.turn_id,
        "part": told.reply.part,
        "uuid": told.reply.uuid,
        "message_id": told.reply.message_id,
        "verdict": told.reply.verdict,
        "problem": told.reply.problem,
        "degraded": told.reply.degraded,
        "at": _time(told.notice.at),
        "sent": told.sent,
        "read_back": told.read_back,
    }


def _time(seconds: float | None) -> str | None:
    return None if seconds is None else datetime.fromtimestamp(seconds, UTC).isoformat(timespec="milliseconds")
