"""`carryon doctor --live` sends a few messages to one chat, to test what Lark's documentation leaves open.

Replies are judged as the service judges them, so the findings apply to the service too.
"""

import asyncio
import json
import time
import uuid
from collections.abc import AsyncIterator, Awaitable, Callable
from dataclasses import asdict, dataclass, replace
from typing import TypeVar

from bot.lark import messages, verify
from bot.lark.api import Item, LarkApi
from bot.lark.errors import MISSING_SCOPE, LarkError, Trouble
from bot.lark.messages import Outgoing
from bot.setup import lark_checks, lark_scopes
from bot.setup.findings import CheckResult, Status, skipped
from storage.states import Verdict

T = TypeVar("T")

WHERE_CHAT_IDS_ARE = "Mention the bot in a group that has no grant: its refusal gives the id."
RETRY_SECONDS = 6  # The reply worker looks for a new message a little longer than this.
PACE_SECONDS = 0.21  # A chat accepts five messages a second, from all its bots together.

_GREETING = "carryon doctor is trying how Lark treats this bot's messages. A few more follow; none needs an answer."
_MARKDOWN = (
    "## Markdown\n\n**Bold**, `code`, 中文 and [a link](./notes.md).\n\n- one\n- two\n\n"
    "| Left | Right |\n|:--|--:|\n| a | b |\n\n```python\nprint('hello')\n```"
)
_REPORT = "Nothing in the app's set-up mends this. Report it to Carryon's maintainers, with this output."


@dataclass(frozen=True)
class _Sent:
    id: str
    message: Outgoing
    parent_id: str | None
    uuid: str


@dataclass(frozen=True)
class _Outcome:
    found: str
    meaning: str
    status: Status = Status.OK
    fix: str | None = None


class _Chat:
    def __init__(self, api: LarkApi, chat_id: str) -> None:
        self.api, self.id = api, chat_id
        self.reads = 0
        self._sent_at = 0.0

    async def send(self, message: Outgoing, to: _Sent | None = None, in_thread: bool = False) -> _Sent:
        key = uuid.uuid4().hex
        await asyncio.sleep(self._sent_at + PACE_SECONDS - time.monotonic())
        placed = await _with_retries(
            lambda: self.api.reply(to.id, message, key, in_thread) if to else self.api.create(self.id, message, key)
        )
        self._sent_at = time.monotonic()
        return _Sent(placed.message_id, message, to.id if to else None, key)

    async def read(self, sent: _Sent) -> Item:
        def fetch() -> Awaitable[Item]:
            self.reads += 1
            return self.api.get(sent.id)

        return await _with_retries(fetch)

    def judge(self, item: Item, sent: _Sent, topic: str = "") -> tuple[Verdict, str | None]:
        return verify.judge(item, sent.message, verify.Address(self.api.app_id, self.id, topic, sent.parent_id))


async def run(api: LarkApi, chat_id: str) -> AsyncIterator[CheckResult]:
    chat = _Chat(api, chat_id)
    try:
        first = await chat.send(messages.note(_GREETING))
    except LarkError as error:
        yield CheckResult(
            "live", Status.FAULT, f"The bot cannot send to {chat_id} ({error}).", lark_checks.fix_for(error)
        )
        return
    readable = True
    for name, probe in _PROBES.items():
        [unchecked] = skipped("the bot cannot read its messages back", name)
        if not readable and probe is not _repeated_uuid:  # Only that probe reads nothing back.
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


async def _delay(chat: _Chat, first: _Sent) -> _Outcome:
    began = time.monotonic()
    await chat.read(first)
    if chat.reads == 1:
        return _Outcome("A new message was readable at the first look.", "Replies are verified at once.")
    found = f"A new message was readable at look {chat.reads}, after {time.monotonic() - began:.1f} s."
    return _Outcome(found, "Carryon looks several times, so replies are verified a moment later.")


async def _own_reply(chat: _Chat, first: _Sent) -> _Outcome:
    sent = await chat.send(messages.note("A plain reply."), first)
    verdict, wrong = chat.judge(await chat.read(sent), sent)
    if not verdict.verified:
        return _unverified("A plain reply", verdict, wrong)
    if (refusal := await lark_checks.listing_refusal(chat.api, chat.id)) and refusal.problem in MISSING_SCOPE:
        scope = lark_scopes.GROUP_SCOPE
        found = f"The bot can read its own reply here without {scope}, but not the group's other messages."
        meaning = "Replies are verified, but a request cannot be fetched again, so continuations here would hold."
        return _Outcome(found, meaning, Status.FAULT, lark_checks.fix_for(refusal))
    if refusal:
        raise refusal
    found = f"The bot can read its own reply, and the chat. If this is a group, it has {lark_scopes.GROUP_SCOPE}."
    return _Outcome(found, "Replies here are verified, and requests can be fetched again before continuing.")


async def _content_v2(chat: _Chat, first: _Sent) -> _Outcome:
    sent = await chat.send(messages.answer(_MARKDOWN)[0], first)
    item = await chat.read(sent)
    verdict, wrong = chat.judge(item, sent)
    if not verdict.verified:
        return _unverified("A Markdown answer", verdict, wrong)
    if not (kept := json.loads(item.content).get("content_v2")):
        meaning = "Answers are compared by their visible words, and recorded as equivalent rather than exact."
        return _Outcome("Markdown comes back only as Lark expands it, with no content_v2.", meaning)
    if verdict is Verdict.EXACT:
        return _Outcome("content_v2 holds the Markdown exactly as it was sent.", "Answers are recorded as exact.")
    returned = "\n".join(messages.texts_in(kept)).splitlines()
    changed = next((f"{line!r} is changed" for line in _MARKDOWN.splitlines() if line not in returned), "spacing")
    meaning = "Answers that Lark respells are recorded as equivalent rather than exact."
    return _Outcome(f"content_v2 holds the Markdown, respelled ({changed}).", meaning)


async def _repeated_uuid(chat: _Chat, first: _Sent) -> _Outcome:
    sent = await chat.send(messages.note("This is sent twice under one uuid, and should show once."), first)
    if (await _with_retries(lambda: chat.api.reply(first.id, sent.message, sent.uuid))).message_id == sent.id:
        return _Outcome("A repeated uuid gave the first message again.", "A retried reply shows only once.")
    meaning = "A reply that is retried after a lost answer or a crash may show twice."
    return _Outcome("A repeated uuid made a second message.", meaning, Status.WARNING, _REPORT)


async def _mention_tags(chat: _Chat, first: _Sent) -> _Outcome:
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
    return _Outcome(f"A mention tag is {', '.join(states)}.", meaning)


async def _card(chat: _Chat, first: _Sent) -> _Outcome:
    sent = await chat.send(messages.card("A card", "blue", ["It is about to be changed."]), first)
    verdict, wrong = chat.judge(await chat.read(sent), sent)
    if not verdict.verified:
        return _unverified("A card", verdict, wrong)
    changed = replace(sent, message=messages.card("A card", "green", ["It has been changed."]))
    await _with_retries(lambda: chat.api.patch(sent.id, changed.message))
    verdict, wrong = chat.judge(await chat.read(changed), changed)
    if not verdict.verified:
        return _unverified("A card that was just changed", verdict, wrong)
    how = "exactly as sent" if verdict is Verdict.EXACT else "with its words, in another layout"
    return _Outcome(f"A card comes back {how}, also once changed.", f"Cards are recorded as {verdict}.")


async def _thread_parent(chat: _Chat, first: _Sent) -> _Outcome:
    opening = await chat.send(messages.note("This starts a thread."), first, in_thread=True)
    topic = (await chat.read(opening)).thread_id
    sent = await chat.send(messages.note("This answers inside the thread."), opening)
    item = await chat.read(sent)
    if not topic or item.thread_id != topic:
        return _Outcome(
            "A reply did not stay in its thread.", "Answers may show outside their topic.", Status.WARNING, _REPORT
        )
    verdict, wrong = chat.judge(item, sent, topic)
    if not verdict.verified:
        return _unverified("A reply in a thread", verdict, wrong)
    named = {first.id: "the thread's root", opening.id: "the message that was answered"}
    found = f"Inside a thread, parent_id names {named.get(item.parent_id or '', 'neither the root nor its target')}."
    return _Outcome(found, "Carryon takes either, so replies in topics are verified.")


# The delay probe runs first, while the first message is new. The thread probe runs last, because its thread takes in
# all later replies to that message.
_PROBES: dict[str, Callable[[_Chat, _Sent], Awaitable[_Outcome]]] = {
    "read delay": _delay,
    "own reply": _own_reply,
    "content_v2": _content_v2,
    "repeated uuid": _repeated_uuid,
    "mention tags": _mention_tags,
    "card": _card,
    "thread parent": _thread_parent,
}


def _unverified(what: str, verdict: Verdict, wrong: str | None) -> _Outcome:
    meaning = "Such replies are delivered, but cannot be recorded as verified."
    return _Outcome(f"{what} reads back as {verdict} (its {wrong}).", meaning, Status.FAULT, _REPORT)


def _failed(check: str, error: LarkError) -> CheckResult:
    unverified = "No reply in this chat can be verified, and continuations here would hold."
    if error.problem in MISSING_SCOPE:
        found = f"Without a further scope, the bot cannot read even its own messages here ({error})."
        return CheckResult(check, Status.FAULT, found, lark_checks.fix_for(error), unverified)
    if error.trouble is Trouble.UNKNOWN_MESSAGE:
        found = f"A new message was still unknown to Lark after {RETRY_SECONDS} s."
        return CheckResult(
            check, Status.FAULT, found, _REPORT, "Replies may be recorded as missing, though they arrive."
        )
    if error.problem in ("230071", "230072"):
        return CheckResult(check, Status.UNCHECKED, f"This chat takes no threads ({error}). Try a group.")
    return CheckResult(
        check, Status.FAULT, f"Lark did not go along with this trial ({error}).", lark_checks.fix_for(error)
    )


async def _with_retries(call: Callable[[], Awaitable[T]]) -> T:
    """Retry during a rate limit, or while Lark does not yet know its newest message."""
    deadline, pause = time.monotonic() + RETRY_SECONDS, 0.1
    while True:
        try:
            return await call()
        except LarkError as error:
            if not (error.passing or error.trouble is Trouble.UNKNOWN_MESSAGE) or time.monotonic() > deadline:
                raise
            await asyncio.sleep(min(max(pause, error.retry_after), RETRY_SECONDS))
            pause = min(2 * pause, 1)
