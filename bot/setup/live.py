"""`carryon doctor --live` sends a few messages to one chat, to test what Lark's documentation leaves open.

Replies are judged as the service judges them, so the findings apply to the service too.
"""

import json
import time
from collections.abc import AsyncIterator, Awaitable, Callable
from dataclasses import asdict

from bot.lark import messages
from bot.lark.api import LarkApi
from bot.lark.errors import MISSING_SCOPE, LarkError, Trouble
from bot.lark.messages import Outgoing
from bot.render import answers
from bot.setup import lark_checks, lark_scopes, live_cards
from bot.setup.findings import CheckResult, Status, skipped
from bot.setup.live_chat import REPORT, RETRY_SECONDS, Chat, Outcome, Sent, Setting, unverified, with_retries
from storage import notice_types
from storage.states import Verdict

WHERE_CHAT_IDS_ARE = "Send the bot /whoami in a group, and it gives that group's id."

_MARKDOWN = (
    "## Markdown\n\n**Bold**, `code`, 中文 and [a link](https://example.invalid/notes).\n\n- one\n- two\n\n"
    "| Left | Right |\n|:--|--:|\n| a | b |\n\n```python\nprint('hello')\n```"
)
_LOCAL_LINK = "A link to a local file: [app.py](/srv/app/src/app.py:12)"


async def run(api: LarkApi, chat_id: str, setting: Setting) -> AsyncIterator[CheckResult]:
    chat = Chat(api, chat_id, setting)
    try:
        first = await chat.send(messages.note(chat.say("greeting")))
    except LarkError as error:
        yield CheckResult(
            "live", Status.FAULT, f"The bot cannot send to {chat_id} ({error}).", lark_checks.fix_for(error)
        )
        return
    readable = True
    for name, probe in PROBES.items():
        [unchecked] = skipped("the bot cannot read its messages back", name)
        if not readable and probe not in (_repeated_uuid, live_cards.open_ids):  # Only these read nothing back.
            yield unchecked
            continue
        try:
            yield CheckResult(name, **asdict(await probe(chat, first)))
        except LarkError as error:
            if probe is _delay and error.problem in MISSING_SCOPE:  # The next probe reports this.
                yield unchecked
                continue
            yield _failed(name, error)
            readable = readable and probe not in (_delay, _own_reply)


async def _delay(chat: Chat, first: Sent) -> Outcome:
    began = time.monotonic()
    await chat.read(first)
    if chat.reads == 1:
        return Outcome("A new message was readable at the first look.", "Replies are verified at once.")
    found = f"A new message was readable at look {chat.reads}, after {time.monotonic() - began:.1f} s."
    return Outcome(found, "Carryon looks several times, so replies are verified a moment later.")


async def _own_reply(chat: Chat, first: Sent) -> Outcome:
    sent = await chat.send(messages.note(chat.say("plain")), first)
    verdict, wrong = chat.judge(await chat.read(sent), sent)
    if not verdict.verified:
        return unverified("A plain reply", verdict, wrong)
    if (refusal := await lark_checks.listing_refusal(chat.api, chat.id)) and refusal.problem in MISSING_SCOPE:
        scope = lark_scopes.GROUP_SCOPE
        found = f"The bot can read its own reply here without {scope}, but not the group's other messages."
        meaning = "Replies are verified, but a request cannot be fetched again, so continuations here would hold."
        return Outcome(found, meaning, Status.FAULT, lark_checks.fix_for(refusal))
    if refusal:
        raise refusal
    found = f"The bot can read its own reply, and the chat. If this is a group, it has {lark_scopes.GROUP_SCOPE}."
    return Outcome(found, "Replies here are verified, and requests can be fetched again before continuing.")


async def _content_v2(chat: Chat, first: Sent) -> Outcome:
    sent = await chat.send(messages.answer(_MARKDOWN)[0], first)
    item = await chat.read(sent)
    verdict, wrong = chat.judge(item, sent)
    if not verdict.verified:
        return unverified("A Markdown answer", verdict, wrong)
    if not (kept := json.loads(item.content).get("content_v2")):
        meaning = "Answers are compared by their visible words, and recorded as equivalent rather than exact."
        return Outcome("Markdown comes back only as Lark expands it, with no content_v2.", meaning)
    if verdict is Verdict.EXACT:
        return Outcome("content_v2 holds the Markdown exactly as it was sent.", "Answers are recorded as exact.")
    returned = "\n".join(messages.texts_in(kept)).splitlines()
    changed = next((f"{line!r} is changed" for line in _MARKDOWN.splitlines() if line not in returned), "spacing")
    meaning = "Answers that Lark respells are recorded as equivalent rather than exact."
    return Outcome(f"content_v2 holds the Markdown, respelled ({changed}).", meaning)


async def _repeated_uuid(chat: Chat, first: Sent) -> Outcome:
    sent = await chat.send(messages.note(chat.say("twice")), first)
    if (await with_retries(lambda: chat.api.reply(first.id, sent.message, sent.uuid))).message_id == sent.id:
        return Outcome("A repeated uuid gave the first message again.", "A retried reply shows only once.")
    meaning = "A reply that is retried after a lost answer or a crash may show twice."
    return Outcome("A repeated uuid made a second message.", meaning, Status.WARNING, REPORT)


async def _mention_tags(chat: Chat, first: Sent) -> Outcome:
    """Send raw posts, because `messages` would disable the tag. It names the bot itself, so nobody is notified."""
    tag = f'<at user_id="{await chat.api.bot_id()}"></at>'
    places = {
        "Markdown code": {"tag": "md", "text": f"A tag in code: `{tag}`\n\n```\n{tag}\n```"},
        "code blocks": {"tag": "code_block", "language": "PLAIN_TEXT", "text": f"A tag in a code block: {tag}"},
        "text nodes": {"tag": "text", "text": f"A tag in plain text: {tag}"},
    }
    states = []
    for place, node in places.items():
        item = await chat.read(await chat.send(Outgoing("post", {"zh_cn": {"content": [[node]]}}), first))
        kept = "<at" in "".join(messages.texts_in(json.loads(item.content).get("content")))
        harmless = "inert" if kept else "removed"
        states.append(f"{'live' if item.mentions else harmless} in {place}")
    meaning = "Either way no text can mention anyone, since Carryon writes the tag's bracket as a full-width one."
    return Outcome(f"A mention tag is {', '.join(states)}.", meaning)


async def _local_link(chat: Chat, first: Sent) -> Outcome:
    """Send a link as the service would, and then as the model wrote it."""
    answer = notice_types.Answer(_LOCAL_LINK, compacted=False, folder="/srv/app")
    sent = await chat.send(answers.answer(answer, chat.setting.say)[0], first)
    verdict, wrong = chat.judge(await chat.read(sent), sent)
    if not verdict.verified:
        return unverified("An answer with a local link", verdict, wrong)
    try:
        item = await chat.read(await chat.send(messages.answer(_LOCAL_LINK)[0], first))
        raw = (
            "keeps its path" if "/srv/app" in json.dumps(json.loads(item.content).get("content")) else "loses its path"
        )
    except LarkError as error:
        if error.passing or error.trouble in (Trouble.SETUP, Trouble.UNKNOWN_MESSAGE):
            raise
        raw = f"is refused with code {error.problem}"
    found = f"A local link {raw} when it is sent as written. Carryon's form of it reads back as {verdict}."
    return Outcome(found, "Answers show a file's path and line.")


async def _own_mention(chat: Chat, first: Sent) -> Outcome:
    bot_id = await chat.api.bot_id()
    row = [{"tag": "at", "user_id": bot_id}, {"tag": "text", "text": " is how this bot is mentioned."}]
    item = await chat.read(await chat.send(Outgoing("post", {"zh_cn": {"content": [row]}}), first))
    if not item.mentions:
        return Outcome("Lark lists no mention of the bot in its own message.", "This cannot tell.", Status.UNCHECKED)
    if form := {bot_id: "open id", chat.api.app_id: "app id"}.get(item.mentions[0].open_id):
        meaning = "Carryon takes either, so a request that mentions the bot does not count as edited."
        return Outcome(f"A mention of the bot comes back as its {form}.", meaning)
    meaning = "Work that remains in a group may be closed as if its request had been edited."
    return Outcome("A mention of the bot comes back as neither of its ids.", meaning, Status.FAULT, REPORT)


async def _sender_name(chat: Chat, first: Sent) -> Outcome:
    if (await with_retries(lambda: chat.api.get_with_sender_name(first.id))).sender.sender_name:
        return Outcome("Lark names a message's sender when it is asked to.", "People are shown by name.")
    meaning = "People are shown by their open id, unless a message to the bot has mentioned them."
    return Outcome("Lark does not name the sender of the bot's own message.", meaning)


async def _thread_parent(chat: Chat, first: Sent) -> Outcome:
    opening = await chat.send(messages.note(chat.say("new_topic")), first, in_thread=True)
    topic = (await chat.read(opening)).thread_id
    sent = await chat.send(messages.note(chat.say("in_topic")), opening)
    item = await chat.read(sent)
    if not topic or item.thread_id != topic:
        return Outcome(
            "A reply did not stay in its thread.", "Answers may show outside their topic.", Status.WARNING, REPORT
        )
    verdict, wrong = chat.judge(item, sent, topic)
    if not verdict.verified:
        return unverified("A reply in a thread", verdict, wrong)
    named = {first.id: "the thread's root", opening.id: "the message that was answered"}
    found = f"Inside a thread, parent_id names {named.get(item.parent_id or '', 'neither the root nor its target')}."
    return Outcome(found, "Carryon takes either, so replies in topics are verified.")


# The delay probe runs first, while the first message is new. The thread probe runs last, because its thread takes in
# all later replies to that message.
PROBES: dict[str, Callable[[Chat, Sent], Awaitable[Outcome]]] = {
    "read delay": _delay,
    "own reply": _own_reply,
    "content_v2": _content_v2,
    "repeated uuid": _repeated_uuid,
    "mention tags": _mention_tags,
    "local link": _local_link,
    "own mention": _own_mention,
    "sender name": _sender_name,
    "card": live_cards.card,
    "open ids": live_cards.open_ids,
    "card mention": live_cards.card_mention,
    "click": live_cards.click,
    "thread parent": _thread_parent,
}


def _failed(check: str, error: LarkError) -> CheckResult:
    unverified = "No reply in this chat can be verified, and continuations here would hold."
    if error.problem in MISSING_SCOPE:
        found = f"Without a further scope, the bot cannot read even its own messages here ({error})."
        return CheckResult(check, Status.FAULT, found, lark_checks.fix_for(error), unverified)
    if error.trouble is Trouble.UNKNOWN_MESSAGE:
        found = f"A new message was still unknown to Lark after {RETRY_SECONDS} s."
        return CheckResult(
            check, Status.FAULT, found, REPORT, "Replies may be recorded as missing, though they arrive."
        )
    if error.problem in ("230071", "230072"):
        return CheckResult(check, Status.UNCHECKED, f"This chat takes no threads ({error}). Try a group.")
    return CheckResult(
        check, Status.FAULT, f"Lark did not go along with this trial ({error}).", lark_checks.fix_for(error)
    )
