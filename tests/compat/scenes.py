"""Work in every state, for a release to leave in its store. Each scene has a chat of its own, and returns its request.

This runs on the release that is being frozen. `test_store.py` says how each scene must end after an upgrade.
"""

from bot.demo.lark import Fault
from bot.demo.model import CODE_MODE_MODEL, Fail, Wait, escalated, patch, run
from tests.journeys.proposals import plan
from tests.journeys.steps import DONE, REPORT, SERVER, WHICH
from tests.waiting import until

FIRST = run("echo first >> effects")


async def done(chat):
    """It has a question, an approval and a continuation."""
    request = await chat.ask("Go.", WHICH, escalated("true"), FIRST, *REPORT)
    chat.expect(patch("*** Add File: note\n+patched"), DONE)
    await chat.click(await chat.hears(request, "Which database?"), "SQLite")
    await chat.click(await chat.hears(request, "Run this command?"), "Allow")
    await chat.reaches(request, "done")
    return request


async def failed(chat):
    request = await chat.ask("Go.", FIRST, Fail(400, {"message": "No."}))
    await chat.reaches(request, "failed")
    return request


async def stopped(chat):
    request, _ = await chat.begin("Go.", FIRST)
    await chat.hears(await chat.say("/steer Be brief."), "")
    await chat.hears(await chat.say("/stop"), "Stopped")
    return request


async def unverified(chat):
    chat.lark.inject(Fault("get", chat=chat.id, rewrite=lambda item: item.update(parent_id="om_other")))
    request = await chat.ask("Go.", FIRST, DONE)
    await chat.reaches(request, "unverified")
    return request


async def paused(chat):
    request, _ = await chat.begin("Go.", FIRST)
    await chat.hears(await chat.say("/pause"), "Paused")
    return request


async def held_for_a_person(chat):
    request = await chat.ask("Go.", FIRST, run("sh -c 'exit 3'"), *REPORT)
    await chat.held(request, "effect_failed", released_by="person")
    await chat.hears(request, "Unfinished: needs you")
    return request


async def held_for_a_while(chat):
    request = await chat.ask("Go.", FIRST, SERVER, *REPORT)
    await chat.held(request, "effect_running", released_by="itself")
    return request


async def proposed(chat):
    request = await plan(chat)
    await chat.hears(request, "A clash of names.")
    await chat.story(request, lambda story: story["fork"]["clean_up"] == "done")
    return request


async def work_waiting(chat):
    chat.world.configure(delay_seconds=3600)
    request = await chat.ask("Go.", FIRST, *REPORT)
    await chat.hears(request, "Not finished yet")
    chat.world.configure(delay_seconds=0)
    return request


async def interruption_unconfirmed(chat):
    request, _ = await chat.begin("Go.", FIRST)
    chat.world.deadlines(interrupt=1)
    chat.world.proxy.spoil("turn/interrupt", "lose")
    await chat.hears(await chat.say("/stop"), "has not confirmed")
    chat.world.deadlines(interrupt=300)
    return request


async def running(chat):
    request, _ = await chat.begin("Go.", FIRST)
    return request


async def waiting_input(chat):
    request = await chat.ask("Go.", FIRST, WHICH)
    await chat.hears(request, "Which database?")
    return request


async def queued(chat):
    await chat.begin("Go.", FIRST)
    request = await chat.say("Next.")
    await chat.receipt(request)
    return request


async def answered_meanwhile(chat):
    """Codex finishes the turn once Carryon is gone, so its last call is still in the witness's spool."""
    request, chat.world.last_gate = await chat.begin("Go.", then=[FIRST, DONE])
    return request


async def converting(chat):
    request = await plan(chat, conversion := Wait())
    await until(conversion.reached.is_set)
    return request


async def reply_unsent(chat):
    fault = chat.lark.inject(Fault("reply", chat=chat.id, status=500, times=None))
    request = await chat.ask("Go.", FIRST, DONE)
    await until(lambda: fault.hits)
    return request


async def reply_unchecked(chat):
    fault = chat.lark.inject(Fault("get", chat=chat.id, status=500, times=None))
    request = await chat.ask("Go.", FIRST, DONE)
    await until(lambda: fault.hits)
    return request


async def unread(chat):
    """To read a mention, the service needs the bot's id, which Lark withholds while the scenes play."""
    return await chat.say("Next.", mention_bot=True)


async def work_ready(chat):
    """The planner's fetches of the message pass one at a time, until the one of the last check."""
    request, gate = await chat.begin("Go.", FIRST, then=REPORT)
    while not chat.world.rows("SELECT 1 FROM work WHERE status = 'ready'"):
        fetch = chat.gate_source(request)
        gate.set()
        await until(lambda fetch=fetch: fetch.hits)
        gate = fetch.gate
    return request


async def errand(chat):
    lost = chat.world.proxy.spoil("model/list", "lose")
    command = await chat.say(f"/model {CODE_MODE_MODEL}")
    await until(lambda: lost.hits)
    return command


async def starting(chat):
    """Its turn is on record, and never reached Codex."""
    lost = chat.world.proxy.spoil("turn/start", "lose")
    request = await chat.say("Next.")
    await until(lambda: lost.hits)
    return request


# Those that a time-out would move on come last.
SCENES = (
    *(done, failed, stopped, unverified, paused, held_for_a_person, held_for_a_while, proposed, work_waiting),
    *(interruption_unconfirmed, running, waiting_input, queued, answered_meanwhile, converting),
    *(reply_unsent, reply_unchecked, unread, work_ready, errand, starting),
)
