"""These probes of `doctor --live` try cards: their readback, their mentions, and an update after a click.

A person is mentioned only by changing a card, for which Lark sends no notification.
"""

import asyncio
import contextlib
import json
import sys
import time
from collections.abc import AsyncIterator

from bot.lark import clicks, messages
from bot.lark.errors import LarkError, Trouble
from bot.lark.events import ClickEvent, Envelope
from bot.lark.messages import Button, Outgoing
from bot.setup.findings import Status
from bot.setup.live_chat import REPORT, Chat, Outcome, Sent, unverified
from storage.states import Verdict

MAX_PEOPLE = 5
CONNECT_SECONDS = 15


async def card(chat: Chat, first: Sent) -> Outcome:
    sent = await chat.send(messages.card(chat.say("card"), "blue", [chat.say("before")]), first)
    verdict, wrong = chat.judge(await chat.read(sent), sent)
    if not verdict.verified:
        return unverified("A card", verdict, wrong)
    changed = await chat.patch(sent, messages.card(chat.say("card"), "green", [chat.say("after")]))
    verdict, wrong = chat.judge(await chat.read(changed), changed)
    if not verdict.verified:
        return unverified("A card that was just changed", verdict, wrong)
    how = "exactly as sent" if verdict is Verdict.EXACT else "with its words, in another layout"
    return Outcome(f"A card comes back {how}, also once changed.", f"Cards are recorded as {verdict}.")


async def open_ids(chat: Chat, first: Sent) -> Outcome:
    """Each app has its own id for a person, and Lark refuses a card that mentions one which this app does not have."""
    if not (people := chat.setting.people[:MAX_PEOPLE]):
        return Outcome("The config names nobody.", "There is no open id to try.", Status.UNCHECKED)
    sent = await chat.send(_mentioning(chat, None), first)
    refused = [person for person in people if not await _mention(chat, sent, person)]
    await chat.patch(sent, sent.message)
    if not refused:
        found = f"Lark takes the config's open ids as this app's ({len(people)} tried)."
        return Outcome(found, "If a scan gave one of them, it gave the new app's own.")
    meaning = "It is another app's id for that person, as a scan may give, so the bot will refuse them."
    fix = "Have them message the bot while `carryon serve` runs, and copy the id from its refusal into the config."
    return Outcome(f"Lark refuses a mention of {', '.join(refused)}.", meaning, Status.FAULT, fix)


async def card_mention(chat: Chat, first: Sent) -> Outcome:
    sent = await chat.send(_mentioning(chat, None), first)
    for person in (*chat.setting.people[:MAX_PEOPLE], await chat.api.bot_id()):
        if mentioning := await _mention(chat, sent, person):
            break
    else:
        return Outcome("Lark took no mention in a card.", "Grant a person, and run this again.", Status.UNCHECKED)
    item = await chat.read(mentioning)
    await chat.patch(sent, sent.message)
    verdict, wrong = chat.judge(item, mentioning)
    if not verdict.verified:
        return unverified("A card with a mention", verdict, wrong)
    kept = f"<at id={person}></at>" in messages.texts_in(json.loads(item.content))
    found = f"A card's mention comes back {'as it was sent' if kept else 'in another spelling, or under another id'}."
    return Outcome(found, f"Cards that call a person are recorded as {verdict}.")


async def click(chat: Chat, first: Sent) -> Outcome:
    """Answer a click as the service does: with a card in the response, an update just after it, and that again."""
    if why := chat.setting.why_no_click:
        return Outcome(f"No click was tried, since {why}.", "Press a button on a real card instead.", Status.UNCHECKED)
    button = Button(chat.say("press"), {"offer": first.uuid}, "primary")
    clicked: asyncio.Future[None] = asyncio.get_running_loop().create_future()
    try:
        async with _listening(chat, first.uuid, clicked):
            sent = await chat.send(messages.card(chat.say("click"), "blue", [chat.say("waiting")], [button]), first)
            print(f"Press the button in the chat within {chat.setting.click_seconds:.0f} s.", file=sys.stderr)
            came, _ = await asyncio.wait([clicked], timeout=chat.setting.click_seconds)
            deadline = time.monotonic() + clicks.DEADLINE_SECONDS
            await asyncio.sleep(clicks.TRAVEL_SECONDS)  # The response needs the connection.
    except TimeoutError:
        return Outcome("No click was tried, since the long connection did not open.", "See above.", Status.UNCHECKED)
    if not came:
        await chat.patch(sent, messages.card(chat.say("click"), "grey", [chat.say("no_click")]))
        fix = "If you did press it, subscribe to card.action.trigger over the long connection, and publish a version."
        return Outcome("No click came in time.", "Buttons were not tried.", Status.UNCHECKED, fix)
    updated = await chat.patch(sent, messages.card(chat.say("click"), "green", [chat.say("updated")]))
    await asyncio.sleep(deadline - time.monotonic())
    if chat.judge(await chat.read(updated), updated)[0].verified:
        return Outcome("An update just after a click's response stays.", "A click shows its result at once.")
    await chat.patch(sent, updated.message)
    if chat.judge(await chat.read(updated), updated)[0].verified:
        found = "An update just after a click's response was undone, and stayed when it was repeated."
        return Outcome(found, "Carryon repeats such updates, so a card may show its earlier state for 3 s.")
    return Outcome("A card that was clicked takes no update.", "Such cards may stay out of date.", Status.FAULT, REPORT)


@contextlib.asynccontextmanager
async def _listening(chat: Chat, key: str, clicked: asyncio.Future[None]) -> AsyncIterator[None]:
    """Take the click on our own button. Any other event is refused, so that Lark sends it to the service later."""
    from bot.lark.long_connection import LongConnection  # This brings in the SDK, which is slow to import.

    async def take_in(envelope: Envelope) -> dict[str, object]:
        if ClickEvent.model_validate(envelope.event).action.value.model_dump() != {"offer": key}:
            raise ValueError("this click is for the service")
        if not clicked.done():
            clicked.set_result(None)
        shown = messages.card(chat.say("click"), "blue", [chat.say("clicked")])
        return {"card": {"type": "raw", "data": shown.content}}

    async def on_open() -> None:
        opened.set()

    opened = asyncio.Event()
    connection = asyncio.create_task(LongConnection(chat.setting.app, take_in, on_open).run())
    try:
        await asyncio.wait_for(opened.wait(), CONNECT_SECONDS)
        yield
    finally:
        connection.cancel()
        await asyncio.wait([connection])


def _mentioning(chat: Chat, person: str | None) -> Outgoing:
    return messages.card(chat.say("mention"), "blue", [chat.say("mentioning")], calling=person)


async def _mention(chat: Chat, sent: Sent, person: str) -> Sent | None:
    """Change the card so that it mentions the person. Return None if Lark objects to that id."""
    try:
        return await chat.patch(sent, _mentioning(chat, person))
    except LarkError as error:
        if error.passing or error.trouble is Trouble.SETUP:
            raise
        await chat.patch(sent, sent.message)  # If this fails too, the id was not the reason.
        return None
