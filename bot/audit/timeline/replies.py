"""These events show each message of the bot, at the time when it reached the chat."""

from collections.abc import Iterator
from datetime import datetime

from bot.audit import comparison, meanings
from bot.audit.document import Json
from bot.audit.timeline.moment import Moment
from bot.audit.wording import ERASED, duration, local, present, tone_of

LATE_SECONDS = 10


def messages(story: Json) -> Iterator[Moment]:
    for message in (*story["replies"], *story["notices"]):
        if message["kind"] in ("receipt", "progress") and not message["verdict"]:  # It is a reaction or an update.
            continue
        answer, erased, late = message["kind"] == "answer", message["erased"], _delay(message)
        routine = not answer and message["verdict"] in ("exact", "equivalent")
        unread = message["arrived_at"] and not message["verdict"]
        stored = {key: message[key] for key in ("kind", "sent", "read_back")}
        yield Moment(
            message["arrived_at"] or message["at"],
            _heading(message),
            "warn" if late and answer and tone_of(message["verdict"]) == "good" else tone_of(message["verdict"]),
            present(answer and late and f"{late} late", unread and "not read back"),
            text=ERASED if erased else "",
            terms=[
                *meanings.terms("verdict", None if routine else message["verdict"]),
                *meanings.terms("problem", message["problem"]),
                *meanings.terms("degraded", message["degraded"]),
            ],
            notes=present(late and f"It was written at {local(message['at'], '%H:%M:%S')}, {late} earlier."),
            reply=None if erased else comparison.of(message),
            raw={} if erased else {"As stored": stored},
            ref=message["message_id"],
            routine=routine,
        )


def _heading(message: Json) -> str:
    what = "The answer" if message["kind"] == "answer" else "A notice"
    if message["arrived_at"]:
        return "A card was updated" if message["update"] else f"{what} reached the chat"
    return f"{what} was not sent" if message["verdict"] else f"{what} has not reached the chat yet"


def _delay(message: Json) -> str:
    written, arrived = (datetime.fromisoformat(it) for it in (message["at"], message["arrived_at"] or message["at"]))
    seconds = (arrived - written).total_seconds()
    return duration(seconds) if seconds >= LATE_SECONDS else ""
