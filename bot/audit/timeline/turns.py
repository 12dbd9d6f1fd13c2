"""These events show what the agent ran, and what Carryon ran for it."""

from collections.abc import Iterator

from bot.audit import meanings
from bot.audit.document import Json
from bot.audit.timeline.moment import Moment, who
from bot.audit.wording import ERASED, Tone, outcome_of, present, text_of, tokens, tone_of
from core.agents import registry

_NO_EFFECT = "This tool changes nothing in the project."
_UNMEASURED = "What it changed was not measured."
_CLEAN_UPS = {"pending": "is under way", "owed": "owed: the agent has not confirmed it", "done": "done"}


def turns(story: Json) -> Iterator[Moment]:
    agent = registry.label(story["agent"])
    for turn in story["turns"]:
        native = turn["native_turn_id"] and f"{agent} turn {turn['native_turn_id']}"
        yield Moment(
            turn["at"],
            "The agent started a turn",
            tags=[] if turn["ended_at"] else [turn["status"]],
            notes=[", ".join(present(turn["model"], native or f"not known to have reached {agent}"))],
            raw={"What the agent was told": turn["prompt"]} if turn["prompt"] else {},
            ref=turn["id"],
        )
        yield from (_call(call, turn, story["questions"], agent) for call in turn["calls"])
        for steer in turn["steers"]:
            status, by = steer["status"], who(steer["by"], story)
            terms = meanings.terms("steer", status)
            yield Moment(steer["at"], "Corrected", tone_of(status), text=text_of(steer), by=by, terms=terms)
        if turn["ended_at"]:
            yield _end(turn, agent)


def _call(call: Json, turn: Json, questions: list[Json], agent: str) -> Moment:
    """Place the call after its approval and within its turn, although the witness's file times lag the clock."""
    asked = [it for it in questions if (it["turn"], it["call"]) == (turn["id"], call["id"])]
    at = max(call["at"], turn["at"], *(it["closed_at"] or it["at"] for it in asked))
    if not call["effect"]:
        meaning = meanings.TABLES["tool"].get(call["tool"], _NO_EFFECT)
        return Moment(at, call["tool"], code=call["command"] or "", notes=[meaning])
    code, tags = ERASED if call["erased"] else call["command"] or "", outcome_of(call)
    if call["never_ran"] or call["approval"] == "open":
        return Moment(at, call["tool"], "plain", tags, code=code, ref=call["id"])
    tone: Tone = "plain" if call["killed_by"] else "warn" if call["witness_only"] else tone_of(call["status"])
    ran = "It did run." if call["returned"] else "It was not seen to end."
    trace = call["trace"]
    return Moment(
        at,
        call["tool"],
        tone,
        tags,
        code=code,
        terms=meanings.terms("reach", trace["reach"] if trace and trace["reach"] != "sandbox" else None),
        notes=present(
            call["approval"] == "decline" and "It ran, but without the extra access that it asked for.",
            call["witness_only"] and f"Carryon saw it start, but {agent}'s history lacks it. {ran}",
            _changes(trace) if trace else call["status"] != "running" and turn["ended_at"] and _UNMEASURED,
        ),
        ref=None if tone == "good" else call["id"],
    )


def _changes(trace: Json) -> str:
    if not (count := trace["changed"]):
        return "It changed no file."
    more = trace["files"] and count > len(trace["files"]) and f"and {count - len(trace['files']):,} more"
    return f"It changed {count:,} file{'s' * (count > 1)}: {', '.join(present(*trace['files'], more)) or ERASED}"


def _end(turn: Json, agent: str) -> Moment:
    report = turn["report"] or {"remaining": turn["erased"] and ERASED, "effects_settled": True, "blocked_on": None}
    notes = present(
        report["blocked_on"] and f"It needs from a person: {report['blocked_on']}",
        not report["effects_settled"] and meanings.of("reason", "effects_unsettled"),
        *(f"{agent} lists {it['id']} ({it['status']}), which Carryon did not see start." for it in turn["unwitnessed"]),
        tokens(turn["usage"]),
    )
    return Moment(
        turn["ended_at"],
        "The turn ended",
        tone_of(turn["status"]),
        present(turn["status"], turn["refused"] and "refused before it did anything", turn["cut_off"] and "cut off"),
        f"Reported as remaining: {report['remaining']}" if report["remaining"] else "",
        terms=meanings.terms("failure", turn["failure"] if turn["failure"] != turn["status"] else None),
        notes=notes,
    )


def goal(story: Json) -> Iterator[Moment]:
    if it := story["goal"]:
        yield Moment(story["at"], f"A goal of {it['rounds']} rounds was allowed", by=who(it["allowed_by"], story))
    yield from (_command("The project's check", check) for check in story["checks"])


def set_ups(story: Json) -> Iterator[Moment]:
    return (_command("The worktree's set-up", set_up) for set_up in story["set_ups"])


def _command(heading: str, ran: Json) -> Moment:
    tone: Tone = "good" if ran["exit_code"] == 0 else "bad"
    outcome = "did not finish" if ran["exit_code"] is None else f"exit {ran['exit_code']}"
    code = ERASED if ran["erased"] else f"{ran['command']}\n{ran['output']}"
    return Moment(ran["at"], heading, tone, [outcome], code=code)


def fork(story: Json) -> Iterator[Moment]:
    if it := story["fork"]:
        tone: Tone = "good" if it["outcome"] in ("converted", "branched") else "warn"
        attempts = f" (failed attempts: {it['failures']})" if it["failures"] else ""
        yield Moment(
            it["at"],
            f"The conversation was copied for /{it['purpose']}",
            "bad" if it["clean_up"] == "owed" else tone,
            present(not it["outcome"] and "under way"),
            text=ERASED if it["erased"] else "",
            terms=meanings.terms("fork", it["outcome"]),
            notes=[f"Clean-up {_CLEAN_UPS[it['clean_up']]}{attempts}", tokens(it["usage"])],
            raw={"Result": it["result"]} if it["result"] else {},
            ref=it["native_thread_id"],
        )
