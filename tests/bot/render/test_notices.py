"""Every kind of notice is rendered in both languages, in every variant of its words."""

import contextlib
import json
import sqlite3
import tomllib
from dataclasses import asdict, replace
from pathlib import Path
from typing import get_args

import pytest

import bot.words
from bot.lark.errors import MISSING_SCOPE
from bot.render import render
from bot.words import Words
from core.evidence import Gap
from core.give_up import INTERNAL_ERROR, Task
from storage import notice_types as n
from storage.audit import journal
from storage.queries.requests import ERASED
from storage.states import (
    AccessDecision,
    Choice,
    ClickResult,
    DiscussionGap,
    Failure,
    ForkOutcome,
    Halt,
    NoticeKind,
    Purpose,
    QuestionKind,
    QuestionStatus,
    Reach,
    Reason,
    Release,
    RunFailure,
    RunKind,
    ScheduleState,
    State,
    TurnStatus,
    Verdict,
    WorkCause,
)
from storage.tables import Notice
from storage.values import (
    Answer,
    CheckResult,
    FailedCheck,
    FailureDetails,
    FilesChanged,
    ModelChoice,
    PlanStep,
    Recap,
    Report,
    Step,
    Subject,
    Trace,
    Usage,
)
from tests.compat import release as releases

LANGUAGES = ("en", "zh")
NOT_FOR_NOTICES = ("names.", "the_agent", "degraded.", "response.received", "doctor.")
"""These are names, remarks on a message that Lark has refused, a toast, and the messages of `doctor --live`."""

NO_SCOPE = min(MISSING_SCOPE)
USED = Usage(1200, 400, 50)
REPORT = Report("Write the docs.", True, "A key.")
PATHS = (("read", "/o"), ("write", "/q"), ("none", "/r"))
COMMAND = Subject(QuestionKind.COMMAND, "make", "To build.", "/p", network=True, paths=PATHS)
ASKED = n.Question("q1", QuestionStatus.OPEN, "ou_1", COMMAND, seconds=600)
ANSWERED = replace(ASKED, status=QuestionStatus.ANSWERED)
TERMINAL = n.TerminalLine(1, "sleep 600", 5, kept=True)
SESSION = n.SessionLine(1, "app", "Go.", 9000, open=True)
STAGES = (*State, "pending", "stopping", "pausing")
PLAN = {"steps": ["Add it."], "assumptions": ["It builds."], "risks": ["A clash."]}
FINDINGS = [{"severity": it, "file": "a.py", "line": 3, "problem": "It leaks."} for it in ("high", "medium", "low")]
REVIEW = {"verdict": "request_changes", "findings": FINDINGS}
NOT_FORKED = set(ForkOutcome) - {ForkOutcome.CONVERTED, ForkOutcome.BRANCHED, ForkOutcome.CANCELLED}
LEFT_OUT = (
    "slow",
    "kind",
    "large",
    "many",
    "gone",
    "scope",
    "refused",
    "disk",
    "unknown",
    "folder",
    "unheard",
    "summary",
)
CHANGES = (FilesChanged(), FilesChanged(("a.py",), more=True, unmeasured=True, outside=True))
TRACES = (None, Trace(0, Reach.SANDBOX), Trace(0, Reach.NETWORK), Trace(60, Reach.SANDBOX, ("a.py",)))
GOAL = n.GoalProgress(2, 10, 3150, None, check_passed=True)
STEPS = ("command", "edit", "search", "tool", "draw", "look", "wait", "compact")
RECAP = Recap((PlanStep("Read", "done"), PlanStep("Fix", "active")), "Found it.", tuple(Step(it, "a") for it in STEPS))
HELD = n.Work("hold", REPORT, "ou_1", reason=Reason.EFFECT_FAILED, release=Release.PERSON)

SCHEDULE = n.ScheduleSummary("#1", ScheduleState.ACTIVE, "app", "Tester", "0 3 * * *", "UTC", "Go.", [1e9])
EXAMPLES = [
    *(kind for kind in NoticeKind if kind not in n.TYPES),
    *(n.Refused("ou_1", "oc_1", "app", remedy) for remedy in get_args(n.Remedy)),
    n.AccessCard(1, "ou_1", None, None, False, ["app"]),
    n.AccessCard(1, "ou_1", "A guest", "oc_1", True, [f"app{number}" for number in range(30)]),
    *(n.AccessCard(1, "ou_1", None, None, False, ["app"], decision, "ou_admin") for decision in AccessDecision),
    *map(n.AccessAnswer, ([], ["app"])),
    *(
        n.AccessChanged([n.AccessLine(change, who, ["app"])], in_group)
        for change in get_args(n.AccessChange)
        for who, in_group in (("ou_1", False), ("ou_1", True), (None, True))
        if who or not change.startswith("still_")
    ),
    *(n.GrantUnclear(why, command, ["app"]) for why in get_args(n.GrantProblem) for command in ("grant", "revoke")),
    n.WhoAmI("ou_1", None, None, False, []),
    n.WhoAmI("ou_1", "An admin", "oc_1", True, ["app"]),
    n.Holds([], 0, None),
    n.Holds(
        [n.HoldLine(7, "om_1", "ou_1", "app", group, "Go.", Reason.BLOCKED, 90) for group in (None, "oc_1")], 12, 2
    ),
    *(it for group in (False, True) for it in (n.TakenOver("ou_1", "ou_admin", group), n.TakingOver("Go.", group))),
    n.TakeoverNeedsGrant("ou_admin", "app", None),
    n.OtherProject("app", "web"),
    n.QueueFull(50, "ou_1"),
    n.Unreadable("sticker"),
    n.UnknownCommand("/nope"),
    n.UnknownCommand("/stauts", "status"),
    n.AgentCannot("fork"),
    *(n.MisusedCommand("steer", only_text) for only_text in (False, True)),
    *(n.Offer("om_1", False, "Go.", 900, restored) for restored in (False, True)),
    n.Offer("om_1", taken=True),
    *(n.RunCard("run_1", kind, "ci", "app", "oc_1", "ou_1", "Go.", "push", is_goal=True) for kind in RunKind),
    *(
        n.RunCard("run_1", RunKind.SCRIPT, "", "app", "oc_1", "ou_1", "Go.", failure=it, problem="1")
        for it in RunFailure
    ),
    *(
        n.ScheduleCard("key", "ou_1", replace(SCHEDULE, state=ScheduleState(state), is_goal=state == "active"))
        for state in ("proposed", "active", "cancelled", "expired")
    ),
    n.Schedules([]),
    n.Schedules([SCHEDULE, replace(SCHEDULE, times=[], is_goal=True, in_config=True, other_chat="oc_2")]),
    *(n.ScheduleChanged("#1", ScheduleState(state), "UTC", 1e9) for state in ("active", "paused", "removed")),
    *map(n.ScheduleRefused, get_args(n.ScheduleProblem)),
    *(n.ScheduleSkipped("#1", why, 1e9, "UTC", "ou_1") for why in get_args(n.SkipCause)),
    *(n.SchedulePaused("#1", why, 3) for why in get_args(n.PauseCause)),
    *(n.Receipt(wait) for wait in (None, n.Wait(2, None, False), n.Wait(1, "ou_2", False), n.Wait(0, None, True))),
    n.Receipt(n.Wait(1, None, False), may_pass_on=True),
    *(n.PassingOn(stage) for stage in get_args(n.PassingStage)),
    n.HostAway("b"),
    n.HostMissedCommand("b"),
    n.RuntimeUnproven("capture_unavailable"),
    *map(n.DiscussionUnread, DiscussionGap),
    n.LeftOut([("quote", "gone"), ("bundle", "gone"), *(("a.png", why) for why in LEFT_OUT)]),
    n.Progress(30, None, None),
    n.Progress(30, None, None, owner_name="Tester"),
    n.Queue([n.QueueLine(1, "Go.", "Tester")]),
    n.Progress(30, Step("command", "make"), None, RECAP),
    n.Progress(30, None, TurnStatus.COMPLETED, Recap(RECAP.plan), CHANGES[1]),
    *(n.Progress(30, Step(kind, "make"), None) for kind in ("command", "edit", "search", "says", "tool")),
    *(n.Progress(30, Step(kind), None) for kind in ("draw", "look", "wait", "compact")),
    *(n.Progress(30, None, ended) for ended in (TurnStatus.COMPLETED, TurnStatus.FAILED, TurnStatus.INTERRUPTED)),
    *(n.ProviderSlow(name, 90, retrying) for name, retrying in (("openai", False), (None, True))),
    ASKED,
    replace(ASKED, subject=Subject(QuestionKind.INPUT, "Urgent?", options=(("true", ""), ("false", "")), server="a")),
    replace(ASKED, subject=Subject(QuestionKind.PATCH, "+ a line\n" * 2000), admin_only=True, in_group=True),
    replace(ASKED, subject=Subject(QuestionKind.PERMISSIONS, network=True)),
    replace(ASKED, subject=Subject(QuestionKind.INPUT, "Which?", options=(("SQLite", "It is small."),))),
    *(replace(ANSWERED, answer=Answer(choice), by="ou_admin") for choice in Choice),
    replace(ANSWERED, answer=Answer(Choice.DECLINE)),
    replace(ANSWERED, answer=Answer(text="SQLite"), by="ou_1"),
    replace(ANSWERED, answer=Answer(text="SQLite"), by="ou_admin", by_name="Admin"),
    replace(ASKED, status=QuestionStatus.VOID, subject=Subject(QuestionKind.INPUT, ERASED.text)),
    replace(ASKED, subject=Subject(QuestionKind.TOOL, "create_ticket\n{}", server="tickets")),
    replace(ASKED, subject=Subject(QuestionKind.INPUT, "Which?", server="tickets", several=True, again=True)),
    *(replace(ASKED, status=status, subject=Subject(QuestionKind.ASIDE, "Which?")) for status in QuestionStatus),
    *(n.NotCarried(why, "tickets") for why in get_args(n.Uncarried)),
    n.TooLongToAsk(100),
    *(n.CannotAllow(why, "/p") for why in get_args(n.Obstacle)),
    replace(ASKED, subject=Subject(QuestionKind.PERMISSIONS, host="a.test")),
    replace(ASKED, subject=Subject(QuestionKind.PERMISSIONS, host="a.test", once=True)),
    replace(ASKED, subject=Subject(QuestionKind.PERMISSIONS, network=True, host="a.test", opens_proxy=True)),
    *map(n.Response, ClickResult),
    *(n.Answer(text, compacted=False) for text in ("Done.", "", "word " * 50_000)),
    n.Answer("", compacted=True),
    n.Answer("![](a.png)", False, "/p", ["a.png"]),
    n.File({"name": "a.txt", "path": "/data/outgoing/1"}),
    *(n.Failure(cause, "It said no.") for cause in Failure),
    n.Failure(Failure.RUNTIME_LOST, "", ran=["make"] * 20, unknown=["make install"]),
    *(n.Failure(Failure.OTHER, "", changed=changed) for changed in CHANGES),
    n.Failure(Failure.USAGE_LIMIT, "", waited=True),
    *(n.Failure(Failure.SET_UP, "", result=CheckResult("make", code, "It said no.")) for code in (2, None)),
    n.NotStarted(Reason.SOURCE_CHANGED),
    *(n.ProviderWait("waiting", cause, None, None) for cause in Failure if cause.passes),
    *(n.ProviderWait(stage, Failure.USAGE_LIMIT, 1e9, CHANGES[0]) for stage in get_args(n.WaitStage)),
    *(n.GoalEnded(ending, GOAL, CHANGES[0]) for ending in get_args(n.GoalEnding)),
    *(n.Work(stage, None, "ou_1", goal=GOAL) for stage in (*get_args(n.GoalStage), "pending", "continued")),
    n.Work("working", None, "ou_1", goal=replace(GOAL, round=0), step=Step("command", "make")),
    *(n.Work(stage, REPORT, "ou_1", cause=cause) for stage in ("ready", "retired") for cause in WorkCause),
    *(
        replace(HELD, reason=Reason.BUDGET_SPENT, goal=goal, changed=CHANGES[0], goal_rounds=10)
        for goal in (GOAL, replace(GOAL, round=10, check_passed=False))
    ),
    replace(HELD, reason=Reason.EFFECT_RUNNING, release=Release.ITSELF),
    *(replace(HELD, failure=FailureDetails(1, "It failed.", trace, others=1)) for trace in TRACES),
    n.Work("pending", REPORT, "ou_1", seconds=30),
    *(replace(HELD, reason=Reason.STOPPED, release=Release.CLOSED, dismissed=it) for it in (False, True)),
    n.Stopped(["Go."], False, 0, dismissed=True),
    *(n.Diff(n.Changes("?? a\n" * 40, "", False, summary_cut)) for summary_cut in (False, True)),
    n.Work("ready", FailedCheck.of(CheckResult("make", 2, "It said no.")), "ou_1", cause=WorkCause.CHECK),
    *(n.Work(stage, REPORT, "ou_1") for stage in ("continued", "handed_over")),
    *(n.Work("hold", REPORT, "ou_1", reason=reason, release=Release.PERSON, culprit="make") for reason in Reason),
    *(n.Work("hold", None, "ou_1", reason=Reason.SESSION_BUSY, release=release) for release in Release),
    *(
        n.Work("hold", REPORT, "ou_1", reason=Reason.EVIDENCE_UNAVAILABLE, release=Release.PERSON, gap=gap)
        for gap in (*Gap, "internal")
    ),
    n.GitDisarmed([".git/hooks/pre-commit"]),
    *(n.Unverified(verdict, "text", sent) for verdict in Verdict if not verdict.verified for sent in (False, True)),
    *(n.Unverified(Verdict.UNREADABLE, problem, sent=False) for problem in (NO_SCOPE, INTERNAL_ERROR)),
    *map(n.FileUnsent, ("234006", NO_SCOPE, INTERNAL_ERROR)),
    *map(n.Fault, Task),
    *(n.Stopped(["Go.", ERASED.excerpt], overridden, terminals=1) for overridden in (False, True)),
    *(n.Paused(why, "Go.") for why in Halt if why is not Halt.STOP),
    *(cls("Go.") for cls in (n.StopUnconfirmed, n.PauseUnconfirmed, n.PauseLapsed, n.Resuming)),
    *(cls(["One.", "Two."]) for cls in (n.WhichToResume, n.WhichToContinue)),
    *(cls(lines) for cls in (n.Terminals, n.WhichToKill, n.WhichToKeep) for lines in ([], [TERMINAL])),
    *(n.TerminalEnded(how, "make", 2, "It failed.") for how in get_args(n.TerminalEnding)),
    *(n.Restarted(how, "No binary.") for how in get_args(n.RestartResult)),
    n.Status("app", None, [], n.StatusLine("Go.", State.DONE, None, USED), Usage(), None),
    n.Status("app", "/w/1", [n.StatusLine("Go.", stage, None, None) for stage in STAGES], None, USED, None),
    n.Status("app", None, [n.StatusLine("Go.", State.HELD, Reason.BLOCKED, USED)], None, USED, "code", "b", 1, True),
    *map(n.Queue, ([], [n.QueueLine(7, "Go.")])),
    n.Projects("app", ["app", "web"], unknown=True),
    *(n.Sessions(lines, unknown=True) for lines in ([], [SESSION])),
    n.NewSession(terminals=0),
    n.NewProject("web", terminals=2, worktree="/w/1"),
    n.BackInSession(**asdict(SESSION), terminals=0),
    *(n.Model(how, None, None, {"m": ["low", "high"]}) for how in ("listed", "unclear")),
    *(n.Model(how, "m", "low") for how in ("chosen", "unlisted")),
    *(n.Model("listed", "m", None, default=ModelChoice(default)) for default in ("m", "other", None)),
    n.Model("default", "m", "low"),
    *map(
        n.Diff, (None, n.Changes("", "", False), n.Changes("M a", "+a", False), n.Changes("M a", "+a\n" * 9000, True))
    ),
    *(n.Proposal(Purpose.PLAN, PLAN, False, taken) for taken in (False, True)),
    n.Proposal(Purpose.PLAN, PLAN, False, True, Reason.SOURCE_CHANGED),
    n.Proposal(Purpose.REVIEW, REVIEW, False, True, Reason.SOURCE_RECALLED),
    n.Proposal(Purpose.PLAN, PLAN | {"steps": []}, False, False),
    *(n.Proposal(Purpose.REVIEW, REVIEW, stale, taken) for stale in (False, True) for taken in (False, True)),
    n.Proposal(Purpose.REVIEW, {"verdict": "approve", "findings": []}, False, False),
    *(n.NotConverted(ForkOutcome.INVALID, purpose) for purpose in Purpose if purpose.proposes),
    *map(n.NotForked, NOT_FORKED),
    n.NewTopic("Go."),
    n.NoTopic(3),
    n.HandedOff("codex resume T"),
    *map(n.NotHandedOff, get_args(n.HandoffObstacle)),
    *map(n.TakenBack, (False, True)),
]


class RecordingWords(Words):
    def __init__(self, language):
        super().__init__(language)
        self.used = set()

    def __call__(self, key, **values):
        self.used.add(str(key))
        return super().__call__(key, **values)


def keys_of(table, prefix=""):
    for key, entry in table.items():
        yield from keys_of(entry, f"{prefix}{key}.") if isinstance(entry, dict) else [prefix + key]


def stored(body):
    kind, content = n.for_storage(body)
    return kind, json.loads(journal.as_body(content))


def rendered(kind, content, say, **more):
    return render(Notice(kind=kind, request_id="om_1", turn_id="om_1", card=None), content, say, **more)


def test_every_kind_has_an_example():
    assert {stored(body)[0] for body in EXAMPLES} == set(NoticeKind)


@pytest.mark.parametrize("language", LANGUAGES)
def test_every_example_has_words_and_all_words_have_an_example(language):
    say = RecordingWords(language)
    for body in EXAMPLES:
        messages = rendered(*stored(body), say)
        shown = json.dumps([asdict(message) for message in messages])
        # A key that names a whole table of the catalogue would be shown as a dict.
        assert messages and "None" not in shown and "{'" not in shown, body
    rendered(*stored(n.QueueFull(50, "ou_1")), say, count=2)
    catalogue = tomllib.loads(Path(bot.words.__file__).with_name(f"{language}.toml").read_text("utf-8"))
    assert {key for key in keys_of(catalogue) if not key.startswith(NOT_FOR_NOTICES)} - say.used == set()


def test_a_failed_check_shows_its_whole_command_and_the_end_of_its_output():
    check = CheckResult("make lint &&\nmake test", 2, "first" + "." * 5000 + "last\n")
    (card,) = rendered(*stored(n.Work("ready", FailedCheck.of(check), "ou_1", cause=WorkCause.CHECK)), Words.of("en"))
    assert "$ make lint &&\nmake test (exit code 2)\n...." in card.text
    assert "last" in card.text and "first" not in card.text


def test_a_failed_check_that_was_stored_as_text_still_renders():
    older = n.Work("ready", Report("$ make (exit code 2)\nIt said no.", True), "ou_1", cause=WorkCause.CHECK)
    (card,) = rendered(*stored(older), Words.of("en"))
    assert "$ make (exit code 2)\nIt said no." in card.text


def test_a_kind_that_has_parameters_cannot_be_stored_without_them():
    with pytest.raises(TypeError, match="pass a Status"):
        n.for_storage(NoticeKind.STATUS)


def test_a_notice_without_parameters_renders_after_its_content_is_erased():
    assert rendered(NoticeKind.STOPPING, None, Words.of("en")) == rendered(NoticeKind.STOPPING, {}, Words.of("en"))


@pytest.mark.parametrize(
    ("kind", "content", "words"),
    [
        (NoticeKind.QUEUE_FULL, {"limit": 50}, "50 tasks"),
        (NoticeKind.PROJECTS, {"current": "app", "yours": ["app"], "unknown": ""}, "Your projects"),
        (NoticeKind.OFFER, {"message": "om_1", "taken": True}, "Going ahead"),
        (NoticeKind.RESTARTED, {"how": "proven"}, "all its old processes have ended"),
        (NoticeKind.MODEL, {"how": "chosen", "model": "m", "effort": None}, "uses m"),
        (NoticeKind.NO_ADMIN_HERE, {"kilobytes": 100}, "only an admin"),
    ],
)
def test_the_older_forms_of_a_notice_still_render(kind, content, words):
    (message,) = rendered(kind, content, Words.of("en"))
    assert words in json.dumps(asdict(message))


@pytest.mark.parametrize("release", releases.Release.all(), ids=str)
def test_every_notice_that_a_release_stored_renders(release, tmp_path):
    release.unpack(tmp_path)
    with contextlib.closing(sqlite3.connect(tmp_path / "data" / "carryon.db")) as db:
        rows = db.execute("SELECT kind, body FROM notices JOIN contents ON contents.id = content_id").fetchall()
    assert rows
    for kind, body in rows:
        assert all(rendered(NoticeKind(kind), json.loads(body), Words.of(language)) for language in LANGUAGES), kind
