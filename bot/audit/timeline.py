"""This module turns a story into a sequence of events, which the terminal and the page each lay out.

Each part of the story has one function in `SECTIONS` that gives its events.
"""

import json
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from datetime import datetime
from typing import Literal

from bot.audit import comparison
from bot.audit.comparison import Comparison
from bot.audit.document import Json
from bot.words import Words
from core.agents import registry

ERASED = "[erased]"

Tone = Literal["plain", "good", "warn", "bad"]

_TONES: dict[str | None, Tone] = {
    **dict.fromkeys(
        ("done", "completed", "exact", "equivalent", "allow", "allow_for_session", "taken", "passed_on"), "good"
    ),
    **dict.fromkeys(("held", "paused", "waiting_input", "interrupted", "decline", "declined", "missed"), "warn"),
    **dict.fromkeys(("failed", "unverified", "interruption_unconfirmed", "different", "missing", "unreadable"), "bad"),
}
_INTERVENTIONS = {
    "stop_asked": "Stopped",
    "pause_asked": "Paused",
    "resumed": "Resumed",
    "dismissed": "Dismissed",
    "kill_asked": "A background command was ended",
    "terminal_kept": "A background command was marked as meant to stay",
    "retry_asked": "A retry was asked for",
    "withdrawn": "Withdrawn",
    "taken_over": "Taken over",
    "handed_back": "Handed back",
}
_QUESTIONS = {
    "command": "Asked to run",
    "patch": "Asked to apply",
    "permissions": "Asked for access",
    "tool": "Asked to call",
}
_VIA = {"message": "with the message", "click": "with a button on", "recall": "by the recall of"}


@dataclass(frozen=True)
class Moment:
    at: str
    heading: str
    tone: Tone = "plain"
    tags: list[str] = field(default_factory=list)
    """Each tag gives an outcome in a word or two."""
    text: str = ""
    """This is what a person or the model wrote."""
    code: str = ""
    notes: list[str] = field(default_factory=list)
    reply: Comparison | None = None
    raw: dict[str, object] = field(default_factory=dict)
    """This is the stored data behind the event, by title."""
    ref: str | None = None
    """This is the id of its message, turn or call."""
    routine: bool = False
    """The page may collapse the reply of a routine event."""


def of(story: Json) -> list[Moment]:
    return sorted((event for section in SECTIONS for event in section(story)), key=lambda event: event.at)


def tone_of(word: str | None) -> Tone:
    return _TONES.get(word, "plain")


def local(at: str, form: str) -> str:
    return datetime.fromisoformat(at).astimezone().strftime(form)


def tokens(usage: Json) -> str:
    return "{input_tokens:,} tokens in ({cached_tokens:,} cached), {output_tokens:,} out".format(**usage)


def text_of(part: Json) -> str:
    return ERASED if part["erased"] else str(part["text"])


def person(open_id: str, name: str | None) -> str:
    """The id comes first, since anyone can take another's name."""
    return f"{open_id} ({name})" if name else open_id


def owner_of(request: Json) -> str:
    return person(request["owner"], request["owner_name"])


def outcome_of(call: Json) -> list[str]:
    exited = call["exit_code"] is not None and f"exit {call['exit_code']}"
    alone = call["witness_only"] and "seen only by the witness"
    return _present(call["status"], exited, call["background"] and "in the background", alone)


def answer_to(question: Json, story: Json) -> str:
    if question["answered_by"]:
        return f"{question['choice'] or question['answer'] or ERASED} (from {_who(question['answered_by'], story)})"
    return f"{question['choice']} (nobody answered)" if question["choice"] else question["answer"] or "no answer"


def intervention_of(intervention: Json, story: Json) -> str:
    who = _who(intervention["by"], story) if intervention["by"] else intervention["erased"] and ERASED
    return " by ".join(_present(_INTERVENTIONS.get(intervention["kind"], intervention["kind"]), who))


def _who(open_id: str, story: Json) -> str:
    return person(open_id, story["names"].get(open_id))


def _run(story: Json) -> Iterator[Moment]:
    if run := story["run"]:
        heading = " ".join(_present("Ordered by the" if run["name"] else "Ordered by a", run["kind"], run["name"]))
        raw = {"The body that came with it": run["body"]} if run["body"] else {}
        yield Moment(run["at"], heading, tags=_present(run["event"]), raw=raw, ref=run["id"])


def _source(story: Json) -> Iterator[Moment]:
    if story["acts_on"]:
        how = f"took up the {story['acts_on']} in {story['parent']}"
    else:
        how = f"continued {story['parent']}" if story["parent"] else "owns the request" if story["run"] else "asked"
    notes = [f"attached: {it['name'] or it['kind']}" for it in story["attachments"]]
    notes += [f"joined from {', '.join(story['messages'])}"] if len(story["messages"]) > 1 else []
    notes += ["passed to the turn {turn}: {status}".format(**story["passed_to"])] if story["passed_to"] else []
    notes += [f"taken up by {child}" for child in story["continued_by"]]
    yield Moment(story["at"], f"{owner_of(story)} {how}", text=text_of(story), notes=notes)


def _context(story: Json) -> Iterator[Moment]:
    if not (context := story["context"]):
        return
    at, heading = story["turns"][0]["at"], "Earlier messages that were passed on"
    if context["gap"]:
        yield Moment(at, "The earlier messages could not be read", "warn", [context["gap"]])
    elif context["erased"]:
        yield Moment(at, heading, text=ERASED)
    elif messages := context["messages"]:
        tags = _present(len(messages), context["cut_short"] and "older ones left out")
        yield Moment(at, heading, tags=tags, notes=[_said(it) for it in messages], raw={"As passed on": messages})


def _said(message: Json) -> str:
    """Each message takes one line, so that its text cannot pass for another person's message."""
    attached = [json.dumps(it, ensure_ascii=False) for it in message["attached"]]
    text = json.dumps(message["text"], ensure_ascii=False)
    return " ".join([f"{person(message['sender'], message['name'])}:", text, *attached])


def _decisions(story: Json) -> Iterator[Moment]:
    for decision in story["decisions"]:
        evidence, reason, digest = decision["evidence"], decision["reason"], decision["inventory_sha256"]
        readback = evidence["readback"] or {"findings": [], "excuses": []}
        notes = [Words.of("en").about(registry.label(story["agent"]))(f"reason.{reason}")] if reason else []
        notes += [f"found {finding['what']} {finding['ref']}" for finding in readback["findings"]]
        notes += [f"excused {excuse['ref']}: {excuse['why']}" for excuse in readback["excuses"]]
        notes += [f"missing: {gap}" for gap in evidence["gaps"]]
        notes.append(", ".join(_present(f"rules version {decision['rules']}", digest and f"inventory {digest[:16]}…")))
        release = {"person": "waits for a person", "itself": "clears by itself"}.get(decision["released_by"], "closed")
        yield Moment(
            decision["at"],
            f"Held: {reason}" if reason else "Dispatched the continuation",
            "warn" if reason else "good",
            [release] if reason else [],
            notes=notes,
            raw={"Evidence": evidence},
        )


def _turns(story: Json) -> Iterator[Moment]:
    agent = registry.label(story["agent"])
    for turn in story["turns"]:
        native = turn["native_turn_id"] and f"{agent} turn {turn['native_turn_id']}"
        notes = [", ".join(_present(turn["model"], native or f"not known to have reached {agent}"))]
        tags = [] if turn["ended_at"] else [turn["status"]]
        yield Moment(turn["at"], "Turn", tags=tags, notes=notes, ref=turn["id"])
        yield from (_call(call, turn, story["questions"], agent) for call in turn["calls"])
        for steer in turn["steers"]:
            status, heading = steer["status"], f"Steered by {_who(steer['by'], story)}"
            yield Moment(steer["at"], heading, tone_of(status), [status], text_of(steer))
        if turn["ended_at"]:
            yield _end(turn, agent)


def _call(call: Json, turn: Json, questions: list[Json], agent: str) -> Moment:
    """Place the call after its approval and within its turn, although the witness's file times lag the clock."""
    approvals = [
        question["closed_at"] for question in questions if question["call"] == call["id"] and question["choice"]
    ]
    tone: Tone = "warn" if call["witness_only"] else tone_of(call["status"])
    doubt = f"{agent}'s history lacks it. " + ("It did run." if call["returned"] else "It was not seen to end.")
    return Moment(
        max(call["at"], turn["at"], *approvals),
        call["tool"],
        tone if call["effect"] else "plain",
        outcome_of(call) if call["effect"] else [],
        code=ERASED if call["erased"] and call["effect"] else call["command"] or "",
        notes=_present(call["witness_only"] and doubt, *_trace(call["trace"])),
        ref=call["id"] if call["effect"] and tone != "good" else None,  # A decision may name it by this id.
    )


def _trace(trace: Json | None) -> Iterator[str]:
    if trace and trace["changed"]:
        yield f"changed {trace['changed']}: {', '.join(trace['files'][:10]) or ERASED}"
    if trace and trace["reach"] != "sandbox":
        yield f"could reach: {trace['reach']}"


def _goal(story: Json) -> Iterator[Moment]:
    if goal := story["goal"]:
        yield Moment(story["at"], f"{_who(goal['allowed_by'], story)} allowed a goal of {goal['rounds']} rounds")
    yield from (_command("The project's check", check) for check in story["checks"])


def _set_ups(story: Json) -> Iterator[Moment]:
    return (_command("The worktree's set-up", set_up) for set_up in story["set_ups"])


def _command(heading: str, ran: Json) -> Moment:
    tone: Tone = "good" if ran["exit_code"] == 0 else "bad"
    outcome = "did not finish" if ran["exit_code"] is None else f"exit {ran['exit_code']}"
    return Moment(
        ran["at"], heading, tone, [outcome], code=ERASED if ran["erased"] else f"{ran['command']}\n{ran['output']}"
    )


def _end(turn: Json, agent: str) -> Moment:
    report = turn["report"] or {"remaining": turn["erased"] and ERASED, "effects_settled": True, "blocked_on": None}
    notes = _present(
        report["blocked_on"] and f"blocked on: {report['blocked_on']}",
        not report["effects_settled"] and "its effects may not have settled",
        *(f"in {agent}'s history, but not witnessed: {item['id']} ({item['status']})" for item in turn["unwitnessed"]),
        tokens(turn["usage"]),
    )
    remaining = f"Reported as remaining: {report['remaining']}" if report["remaining"] else ""
    tags = _present(turn["status"], turn["failure"] != turn["status"] and turn["failure"])
    tags += _present(turn["refused"] and "refused before it did anything", turn["cut_off"] and "cut off")
    return Moment(turn["ended_at"], "The turn ended", tone_of(turn["status"]), tags, remaining, notes=notes)


def _fork(story: Json) -> Iterator[Moment]:
    if fork := story["fork"]:
        tone: Tone = "good" if fork["outcome"] in ("converted", "branched") else "warn"
        detail = fork["released_by"] or f"failed attempts: {fork['failures']}"
        yield Moment(
            fork["at"],
            f"Fork for /{fork['purpose']}",
            "bad" if fork["clean_up"] == "owed" else tone,
            [fork["outcome"] or "under way"],
            text=ERASED if fork["erased"] else "",
            notes=[f"Clean-up {fork['clean_up']} ({detail})", tokens(fork["usage"])],
            raw={"Result": fork["result"]} if fork["result"] else {},
            ref=fork["native_thread_id"],
        )


def _questions(story: Json) -> Iterator[Moment]:
    for question in story["questions"]:
        subject = question["subject"] or {"text": ERASED, "paths": [], "network": False, "reason": None}
        reach = "network" if subject["network"] else subject.get("host")
        wanted = _present(subject.get("server"), subject["text"], reach, *map(" ".join, subject["paths"]))
        notes = _present(subject["reason"] and f"because: {subject['reason']}")
        yield Moment(question["at"], _QUESTIONS.get(question["kind"], "Question"), code="\n".join(wanted), notes=notes)
        if question["closed_at"]:
            yield Moment(question["closed_at"], "Answer", tone_of(question["choice"]), text=answer_to(question, story))


def _interventions(story: Json) -> Iterator[Moment]:
    for it in story["interventions"]:
        notes = _present(it["via"] and f"{_VIA[it['via']]} {it['message_id']}", it["call"])
        yield Moment(
            it["at"], intervention_of(it, story), "warn", _present(it["why"] != "pause" and it["why"]), notes=notes
        )


def _faults(story: Json) -> Iterator[Moment]:
    for fault in story["faults"]:
        heading = "Alarm: a step keeps failing" if fault["kind"] == "alarm" else "Gave up on a step that kept failing"
        notes = [f"The {fault['worker']} worker failed with {fault['error']}. Carryon's log has the details."]
        yield Moment(fault["at"], heading, "bad", [fault["task"]], notes=notes)


def _messages(story: Json) -> Iterator[Moment]:
    for message in (*story["replies"], *story["notices"]):
        if message["kind"] in ("receipt", "progress") and not message["verdict"]:  # It is a reaction or an update.
            continue
        what = "Reply" if message["kind"] == "answer" else f"Notice ({message['kind']})"
        changed = message["degraded"] and f"sent as {message['degraded']}"
        yield Moment(
            message["at"],
            what if message["message_id"] else f"{what}, not sent",
            tone_of(message["verdict"]),
            _present(message["verdict"] or "not read back", message["problem"], changed),
            text=ERASED if message["erased"] else "",
            reply=None if message["erased"] else comparison.of(message),
            raw={}
            if message["erased"]
            else {"As stored": {"sent": message["sent"], "read_back": message["read_back"]}},
            ref=message["message_id"],
            routine=message["kind"] != "answer" and message["verdict"] == "exact",
        )


def _present(*parts: object) -> list[str]:
    return [str(part) for part in parts if part]


# Events of the same millisecond keep this order.
SECTIONS: tuple[Callable[[Json], Iterator[Moment]], ...] = (
    _run,
    _source,
    _goal,
    _set_ups,
    _context,
    _interventions,
    _faults,
    _decisions,
    _questions,
    _turns,
    _messages,
    _fork,
)
