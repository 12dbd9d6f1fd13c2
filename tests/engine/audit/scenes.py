"""Requests that leave something of everything on record."""

from bot.demo.lark import Fault
from bot.demo.model import Say, Wait, ask, escalated, patch, question, report, run
from tests.journeys.world import ADMIN, until

CONTROLS = "\x1b[2J\x9b\x7f\u202e\u2066\u061c"
MISFIT = patch("*** Update File: note\n@@\n-absent\n+present")
"""Codex always leaves it out of its history. A failing command it leaves out only if the machine is quick."""


def markup(field):
    return f'{field} "><img src=x onerror=alert(1)></p><script>alert(1)</script>[red]{CONTROLS}{"w" * 90}'


async def eventful(chat):
    """A question, an approval, a steer and commands of each outcome. It ends held, with markup in every field."""
    commands = patch("*** Add File: note\n+<b>patched</b>"), run(f"exit 3 # {markup('command')}"), MISFIT
    request = await chat.ask(
        f"={markup('request')}",
        ask(question(markup("question"), "One", "Two")),
        escalated("true # approved", markup("because")),
        *commands,
        report(markup("remaining"), blocked_on=markup("blocked")),
        pause := Wait(),
        *[Say(markup("reply"))] * 2,  # Codex drops the model call that a steer overtakes
    )
    await chat.click(await chat.hears(request, "Go with One"), "One")
    await chat.click(await chat.hears(request, "Run this command?"), "Allow", sender=ADMIN)
    await until(pause.reached.is_set)
    await chat.hears(steer := await chat.say(f"/steer {markup('steer')}"), "")
    pause.gate.set()
    card = await chat.hears(request, "Unfinished: needs you")
    return {"held": request.id, "steer": steer.id, "card": card.id}


async def interrupted(chat):
    """Paused, resumed, and then stopped together with a request that was queued behind it."""
    request, _ = await chat.begin("Take your time.")
    pause = await chat.say("/pause")
    await chat.reaches(request, "paused")
    resume, _ = await chat.begin("/resume")
    queued, stop = await chat.say("And then this."), await chat.say("/stop")
    stopping = await chat.hears(stop, "Stopping")
    await chat.reaches(request, "stopped")
    messages = {"stopped": request, "queued": queued, "pause": pause, "resume": resume, "stop": stop}
    return {name: message.id for name, message in (messages | {"stopping": stopping}).items()}


async def garbled(chat):
    """Its command ends in the background, and Lark returns other words than were sent."""

    def rewrite(item):
        item["body"]["content"] = item["body"]["content"].replace("ten files", "<i>nine</i> files")

    chat.lark.inject(Fault("get", chat=chat.id, rewrite=rewrite, times=None))
    build = run("until test -e go; do sleep 0.1; done; exit 4", yield_time_ms=250)
    request = await chat.ask("Count them.", build, Say("There are ten files."))
    await chat.reaches(request, "unverified")
    (chat.path / "go").touch()
    await chat.story(request, lambda story: story["turns"][0]["calls"][0]["exit_code"])
    return {"garbled": request.id}


async def carried_on(chat):
    """Continued by its owner. That is held in turn, and dismissed with the button by an admin."""
    request = await chat.ask("Go.", report("More.", effects_settled=False), Say("Half."))
    await chat.hears(request, "Unfinished: needs you")
    child = await chat.ask("/continue", report("Still more.", effects_settled=False), Say("Three quarters."))
    await chat.click(await chat.hears(request, "Still more."), "Dismiss", sender=ADMIN)
    await chat.reaches(child, "stopped")
    unrelated = await chat.hears(await chat.say("/help"), "/status")
    await chat.settle()
    return {"parent": request.id, "child": child.id, "help": unrelated.id}
