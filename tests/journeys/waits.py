"""Each way in which a turn can start long after its message. Each returns the message, and what lets the turn start."""

from tests.journeys import proposals
from tests.journeys.steps import BLOCKED, DONE
from tests.waiting import until


async def queued(chat):
    _, gate = await chat.begin("One.", then=[DONE])
    await chat.receipt(request := await chat.say("Two."))

    async def go():
        gate.set()

    return request, go


async def held(chat):
    card = await chat.hears(request := await chat.ask("Go.", *BLOCKED), "Unfinished: needs you")
    return request, lambda: chat.click(card, "Continue")


async def paused(chat):
    request, _ = await chat.begin("Go.")
    await chat.hears(await chat.say("/pause"), "Paused")
    return request, lambda: chat.say("/resume")


async def planned(chat):
    card = await chat.hears(request := await proposals.plan(chat), "Assumptions")
    return request, lambda: chat.click(card, "Run")


async def reviewed(chat):
    (chat.path / "app.py").write_text("1 / 0\n")
    chat.expect(proposals.REVIEWED)
    card = await chat.hears(request := await chat.ask("/review", proposals.typed(proposals.REVIEW)), "Review: ")
    return request, lambda: chat.click(card, "Fix")


ALL = [queued, held, paused, planned, reviewed]


async def take_back(chat, request, change):
    """Lark sends no event for an edit, and the event for a recall can be missed."""
    if change == "edit":
        chat.lark.edit(request.id, "Do NOT touch the changelog.")
    else:
        await chat.lark.recall(request.id, notify=False)


async def not_started(chat, words):
    """The notice is no reply if its message is gone."""

    def told(message):
        return message.msg_type == "post" and words in message.text and "nothing was started" in message.text

    await until(lambda: any(map(told, chat.lark.messages(chat.id))))
