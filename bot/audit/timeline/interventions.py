"""These events show what people did while a request was under way, and the steps that Carryon gave up."""

from collections.abc import Iterator

from bot.audit import meanings
from bot.audit.document import Json
from bot.audit.timeline.moment import Link, Moment, who
from bot.audit.wording import ERASED, intervention_of, present, tone_of

_QUESTIONS = {
    "command": "The agent asked to run",
    "patch": "The agent asked to apply",
    "permissions": "The agent asked for access",
    "tool": "The agent asked to call",
}
_CHOICES = {"allow": "Allowed", "allow_for_session": "Allowed for the whole session", "decline": "Declined"}
_VIA = {"message": "with the message", "click": "with a button on", "recall": "by the recall of"}
_BY_A_REQUEST = {"withdrawn": "The agent withdrew it in the turn", "handed_back": "It was being continued as"}


def questions(story: Json) -> Iterator[Moment]:
    for question in story["questions"]:
        subject = question["subject"] or {"text": ERASED, "paths": [], "network": False, "reason": None}
        reach = "network" if subject["network"] else subject.get("host")
        wanted = present(subject.get("server"), subject["text"], reach, *map(" ".join, subject["paths"]))
        yield Moment(
            question["at"],
            _QUESTIONS.get(question["kind"], "The agent asked"),
            "plain" if question["closed_at"] else "warn",
            present(not question["closed_at"] and "not answered yet"),
            code="\n".join(wanted),
            notes=present(subject["reason"] and f"because: {subject['reason']}"),
        )
        if question["closed_at"]:
            yield _answer(question, story)


def _answer(question: Json, story: Json) -> Moment:
    at, choice, by = question["closed_at"], question["choice"], who(question["answered_by"], story)
    if choice:
        return Moment(at, _CHOICES[choice], tone_of(choice), present(not by and "nobody answered"), by=by)
    if by:
        return Moment(at, "Answered", text=question["answer"] or ERASED, by=by)
    return Moment(at, "The question was closed without an answer")


def interventions(story: Json) -> Iterator[Moment]:
    commands = {call["id"]: call["command"] for turn in story["turns"] for call in turn["calls"]}
    for it in story["interventions"]:
        label = _BY_A_REQUEST.get(it["kind"])
        automatic = it["kind"] == "pause_asked" and it["why"] != "pause"
        yield Moment(
            it["at"],
            intervention_of(it) + (f" by {ERASED}" if it["erased"] and not it["by"] else ""),
            "warn",
            code=commands.get(it["call"]) or it["call"] or "",
            by=None if label else who(it["by"], story),
            terms=meanings.terms("halt", it["why"] if automatic else None),
            notes=present(
                it["dismissal"] and "The remaining work was dropped. Nothing that had been done was undone.",
                it["via"] and f"{_VIA[it['via']]} {it['message_id']}",
            ),
            links=[Link(label, it["by"])] if label else [],
        )


def faults(story: Json) -> Iterator[Moment]:
    for fault in story["faults"]:
        heading = "Alarm: a step keeps failing" if fault["kind"] == "alarm" else "Gave up on a step that kept failing"
        notes = [f"The {fault['worker']} worker failed with {fault['error']}. Carryon's log has the details."]
        yield Moment(fault["at"], heading, "bad", terms=meanings.terms("task", fault["task"]), notes=notes)
