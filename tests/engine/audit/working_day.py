"""A team's day, with work that waits for a person, and each case that a reader of the audit could misread."""

import asyncio
from types import SimpleNamespace

from bot.demo.lark import Fault, Quirks
from bot.demo.model import Say, escalated, patch, report, run
from tests.journeys.audit.store import Store
from tests.journeys.steps import BLOCKED, DONE, REPORT, WHICH
from tests.journeys.world import ADMIN
from tests.support.clock import clock
from tests.waiting import until

LONG = "Read this log.\n" + "A line of the log.\n" * 6000 + "The last line."
HALF_DONE = "touch orders.sql && exit 1"
SERVE = "sleep 600 # the preview server"


async def hold_card(chat, request):
    """Wait until the card of this request's hold has been read back."""

    def cards(story):
        return [it["message_id"] for it in story["notices"] if it["kind"] == "work" and it["verdict"]]

    return chat.lark.by_id[cards(await chat.story(request, cards))[-1]]


async def plain(chat):
    chinese = await chat.ask("把对账单导出为 CSV, 100% Übersicht", run("echo ledger_2026"), Say("已导出到月度报表。"))
    await chat.reaches(chinese, "done")
    return {"long": await chat.done(LONG), "chinese": chinese}


async def quoting(chat):
    alert = await chat.talk("Checkout has returned 502 since noon.")
    await chat.talk("It began with the last deploy.")
    return {"quoting": await chat.done("Find the cause of this.", quoting=alert.id)}


async def late(chat):
    outage = chat.lark.inject(Fault("reply", status=503, chat=chat.id, times=None))
    request = await chat.ask("Summarise the release.", Say("Three fixes."))
    await until(lambda: outage.hits)
    await clock.advance(600)
    outage.times = 0
    await chat.reaches(request, "done")
    return {"late": request}


async def misplaced(chat):
    """Only the answer comes back changed. A slow turn also has a progress card, which is read back too."""
    relinked = '{"content": [[{"tag": "a", "text": "the guide", "href": "https://b.example/x"}]]}'
    changes = {"reparented": {"parent_id": "om_elsewhere"}, "relinked": {"body": {"content": relinked}}}

    found = {}
    for name, change in changes.items():

        def rewrite(item, change=change):
            if "https://a.example/x" in item["body"]["content"]:
                item.update(change)

        request, gate = await chat.begin(
            f"Where is the guide? ({name})", then=[Say("[the guide](https://a.example/x)")]
        )
        fault = chat.lark.inject(Fault("get", chat=chat.id, rewrite=rewrite, times=None))
        gate.set()
        await chat.reaches(request, "unverified")
        fault.times, found[name] = 0, request
    return found


async def edited(chat):
    request, gate = await chat.begin("Update the changelog.", then=REPORT)
    chat.lark.edit(request.id, "Do NOT touch the changelog.")
    gate.set()
    await chat.held(request, "source_changed")
    return {"closed": request}


async def continued_and_dismissed(chat):
    request = await chat.ask("Deploy the shop.", *BLOCKED)
    await chat.held(request, "blocked")
    child = await chat.ask("/continue", report("Check the deploy.", effects_settled=False), Say("Deployed."))
    await chat.held(child, "effects_unsettled")
    await chat.click(await hold_card(chat, child), "Dismiss", sender=ADMIN)
    await chat.reaches(child, "stopped")
    return {"continued": request, "dismissed": child}


async def killed(chat):
    await chat.reaches(request := await chat.ask("Try the preview.", run(SERVE, yield_time_ms=250), DONE), "done")
    await chat.say("/kill")
    await chat.story(request, lambda story: story["turns"][0]["calls"][0]["killed_by"])
    return {"killed": request}


async def behind_a_server(chat):
    await chat.reaches(server := await chat.ask("Start the preview.", run(SERVE, yield_time_ms=250), DONE), "done")
    await chat.held(request := await chat.ask("Translate the e-mails.", *REPORT), "effect_running")
    return {"server": server, "will_continue": request}


async def paused(chat):
    request, _ = await chat.begin("Upgrade the payment SDK.")
    await chat.say("/pause")
    await chat.reaches(request, "paused")
    return {"paused": request}


async def held(chat):
    steps = patch("*** Add File: schema.txt\n+orders"), escalated("rm -rf backups", "They are old."), run(HALF_DONE)
    rest = report("Run the migration again."), Say("I renamed the table, but the migration failed.")
    request = await chat.ask("Rename the orders table, and migrate.", *steps, *rest)
    await chat.click(await chat.hears(request, "Run this command?"), "Decline")
    await chat.held(request, "effect_failed")
    await hold_card(chat, request)
    return {"held": request}


async def asking(chat):
    await chat.reaches(request := await chat.ask("Set up the database.", WHICH), "waiting_input")
    return {"asking": request}


async def awaiting_approval(chat):
    request = await chat.ask("Install the linter.", escalated("pip install ruff"))
    await chat.reaches(request, "waiting_input")
    await chat.receipt(queued := await chat.say("Then fix its warnings."))
    return {"awaiting": request, "queued": queued}


async def play(world, folder):
    """Return the id of each request by its name, and a copy of the store."""
    scenes = (plain, quoting, late, misplaced, edited, continued_and_dismissed, killed, behind_a_server)
    chats = {it: world.chat(group=it is quoting) for it in (*scenes, paused, held, asking, awaiting_approval)}
    world.lark.quirks = Quirks(sends_per_second=None)
    world.lark.names |= {chat.user: "A colleague" for chat in chats.values()} | {chats[held].user: "The team lead"}
    world.lark.names |= {ADMIN: "The admin", "ou_bystander": "A tester", "ou_stranger": "A visitor"}
    await world.service.start()
    found = {}
    for scene, chat in chats.items():
        found |= await scene(chat)
    found["refused"] = await world.lark.say("Let me in, please.", sender="ou_stranger", chat="oc_stranger")
    await until(lambda: world.lark.replies_to(found["refused"].id))
    store = await asyncio.to_thread(Store, folder, world.service.data_dir / "carryon.db")
    assert world.crashes == []
    return SimpleNamespace(store=store, lead=chats[held].user, **{name: it.id for name, it in found.items()})
