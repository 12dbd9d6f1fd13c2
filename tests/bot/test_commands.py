from dataclasses import replace

import pytest
from sqlmodel import select

from bot.chat import everyday
from bot.chat.commands import COMMANDS, CommandSpec, parse
from bot.chat.inbox_worker import ReadMessage, decide
from bot.chat.parser import Command
from config.settings import Grant, Lark, Project, Settings
from core.sessions import actions as session_actions
from storage.queries import inbox, sessions
from storage.states import EntryKind
from storage.tables import Notice
from storage.values import Origin, RequestContent

SETTINGS = Settings.model_construct(
    shared_dir=None,
    codex=None,
    lark=Lark.model_construct(app_id="cli_a"),
    admins=("ou_admin", "ou_granted_admin"),
    projects={"app": Project.model_construct(), "other": Project.model_construct()},
    grants=(
        Grant(project="app", users=("ou_member", "ou_granted_admin")),
        Grant(project="other", users=("ou_neighbour",)),
    ),
)
SENDERS = ("ou_stranger", "ou_neighbour", "ou_member", "ou_admin", "ou_granted_admin")


@pytest.mark.parametrize(
    ("typed", "command"),
    [
        (" ／Stop  ALL ", Command("stop", "all")),
        ("/stop!", Command("stop", "")),
        ("/stop，别改了", Command("stop", "，别改了")),
        ("/plan重构登录", Command("plan", "重构登录")),
        ("/plan: add it", Command("plan", ": add it")),
        ("/plan.md is wrong", None),
        ("/pause.", Command("pause", "")),
        ("/ status？", Command("status", "")),
        ("/ is the root", None),
        ("/new.txt", None),
        ("/kill 12", Command("kill", "12")),
        ("/stop.sh is broken", None),
        ("/stop/x", None),
        ("/tmp里有什么", None),
        ("/etc/hosts", None),
        ("／状态", Command("status", "")),
        ("/停止全部", Command("stop", "all")),
        ("/队列　取消 3", Command("queue", "drop 3")),
        ("/新会话。", Command("new", "")),
        ("/计划重构登录", Command("plan", "重构登录")),
        ("/状太", Command("状太", "")),
        ("/项目/文档里有什么", None),
        ("/状态页面打不开了", None),
    ],
)
def test_what_is_a_command(typed, command):
    assert parse(typed) == command


@pytest.mark.parametrize(
    ("typed", "meant"),
    [
        ("Yes.|ＯＫ|Sure, go ahead!|yes please|👍🏻|[OK]|同意|好的|好的，可以。|嗯嗯|行吧|没问题～", "allow"),
        ("Allow for this session|本会话允许|本会话内都允许", "allow_for_session"),
        ("No, thanks.|Don’t|nope|拒绝！|不用了|不可以|不好|算了吧", "decline"),
        ("yes but|yes?|好吗|可以？|yes no|好不好|行不行|可是|对了|不是不行|yy|okays|please|谢谢|。|不，可以", None),
    ],
    ids=["yes", "session", "no", "neither"],
)
def test_only_a_bare_word_is_a_choice(typed, meant):
    assert {text: everyday.choice(text) for text in typed.split("|")} == dict.fromkeys(typed.split("|"), meant)


@pytest.mark.parametrize(
    ("typed", "meant"),
    [
        (
            "stop|STOP!!|Please stop.|stop it, please|stop stop|cancel|停|停！|停停停|停一下。|停下吧|别做了",
            Command("stop", ""),
        ),
        ("continue|Go on...|please continue|继续|继续吧！|请继续", Command("continue", "")),
        ("stop the server|don't stop|stop?|stops|别停|停止服务|继续吗|continue with the tests|stop, continue", None),
    ],
    ids=["stop", "continue", "neither"],
)
def test_only_a_bare_word_may_be_a_command(typed, meant):
    assert {text: everyday.command(text) for text in typed.split("|")} == dict.fromkeys(typed.split("|"), meant)


@pytest.fixture
def send(db, monkeypatch):
    """Send a message in a session on "app". Return "ran" if it reached its handler, or else the kind of the reply."""
    ran = []

    def attempt(tx, text, sender, quoted, **timing):
        origin = Origin(1, "om_1", sender, f"oc_{len(tx.all(select(Notice.id)))}", "", False, 0)
        sessions.open_at(tx, origin) or session_actions.create(tx, origin, "app")
        decide(tx, ReadMessage(origin, "text", RequestContent(text, text), parse(text), quoted), SETTINGS, **timing)
        return tx.first(select(Notice.kind).where(Notice.chat_id == origin.chat_id))

    async def send(text, sender="ou_granted_admin", quoted=None, **timing):
        ran.clear()
        for name, spec in COMMANDS.items():
            monkeypatch.setitem(COMMANDS, name, replace(spec, handler=lambda *_: ran.append("ran")))
        reply = await db.write(attempt, text, sender, quoted, **timing)
        return ran[0] if ran else reply

    return send


@pytest.mark.parametrize(
    ("texts", "neighbour", "member", "admin"),
    [
        ("/approve, /deny, /help, /kill, /new, /pause, /ps, /stop", "ran", "ran", "ran"),
        ("/queue, /status", "other_project", "ran", "ran"),
        ("/compact, /diff, /fork, /model, /plan it, /project, /review, /sessions, /steer it", "ran", "ran", "refused"),
        ("/ask why", "ran", "ran", "refused"),
        ("/continue, /handoff, /resume", "other_project", "ran", "refused"),
        (
            "/restart, /restart force, /stop all, /grant, /revoke, /holds, /takeover 1",
            "needs_admin",
            "needs_admin",
            "ran",
        ),
    ],
)
async def test_who_may_send_each_command(send, texts, neighbour, member, admin):
    for text in texts.split(", "):
        assert [await send(text, sender) for sender in SENDERS] == ["refused", neighbour, member, admin, "ran"], text


async def test_a_stranger_is_refused_every_command_but_one(send):
    replies = {name: await send(f"/{name}", "ou_stranger") for name in COMMANDS}
    assert replies.pop("whoami") == "ran" and set(replies.values()) == {"refused"}


async def test_a_row_that_allows_nothing_is_only_for_an_admin_with_a_grant(send, monkeypatch):
    monkeypatch.setitem(COMMANDS, "fresh", spec := CommandSpec("fresh", None))
    replies = [await send("/fresh", sender) for sender in SENDERS]
    assert replies == ["refused", "needs_admin", "needs_admin", "refused", "ran"]
    assert await send("/fresh now") == "misused_command"
    assert (spec.inside_session, spec.read_only, spec.overtakes) == (True, False, False)


async def test_each_form_of_argument_is_checked(send):
    good = "/stop it now|/resume #2|/kill 3|/approve session|/deny no|/queue clear|/queue drop #1|/review: main|/fork :"
    bad = "/status x|/resume two|/kill 1 2|/approve all|/queue drop|/queue drop 0|/review a b|/fork x|/plan:|/steer"
    assert [text for text in good.split("|") if await send(text) != "ran"] == []
    assert [text for text in bad.split("|") if await send(text) != "misused_command"] == []
    assert await send("/plan", quoted="om_0") == "ran"
    assert await send("/nonsense", "ou_admin") == "unknown_command"


async def test_after_a_restore_only_a_command_that_changes_something_is_offered(send, db):
    await db.write_event(inbox.receive, inbox.Arrival.of(EntryKind.MESSAGE, "om_1", "oc_0", {}))
    replies = {name: await send(f"/{name}", late_by=1, restored=True) for name in COMMANDS}
    assert replies == {name: None if spec.read_only else "offer" for name, spec in COMMANDS.items()}
    assert all(replies[name] is None for name in ("diff", "help", "ps", "status"))
