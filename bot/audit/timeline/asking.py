"""These events show what was asked, with all that came with it."""

import json
from collections.abc import Iterator

from bot.audit import meanings
from bot.audit.document import Json
from bot.audit.timeline.moment import Link, Moment, Quote, who
from bot.audit.wording import ERASED, Person, present, text_of


def run(story: Json) -> Iterator[Moment]:
    if it := story["run"]:
        heading = " ".join(present("Ordered by the" if it["name"] else "Ordered by a", it["kind"], it["name"]))
        raw = {"The body that came with it": it["body"]} if it["body"] else {}
        yield Moment(it["at"], heading, tags=present(it["event"]), raw=raw, ref=it["id"])


def source(story: Json) -> Iterator[Moment]:
    at, passed = story["at"], story["passed_to"]
    if basis := story["acts_on"]:
        heading, links = f"The {basis} was accepted", [Link(f"The {basis} is in", story["parent"])]
    elif story["parent"]:
        heading, links = "Continued", [Link("It carries on the held work of", story["parent"])]
    else:
        heading, links = "Owned" if story["run"] else "Asked", []
    notes = [f"attached: {it['name'] or it['kind']}" for it in story["attachments"]]
    notes += [f"joined from {', '.join(story['messages'])}"] if len(story["messages"]) > 1 else []
    yield Moment(
        at,
        heading,
        text=text_of(story),
        by=who(story["owner"], story),
        terms=meanings.terms("steer", passed and passed["status"]),
        notes=notes,
        links=links + ([Link("It was passed to the running turn", passed["turn"])] if passed else []),
    )
    yield from _quoted(story)
    if forwarded := [_quote(it, story) for it in story["forwarded"]]:
        yield Moment(at, "It forwards these messages", quotes=forwarded)


def _quoted(story: Json) -> Iterator[Moment]:
    if not (quoted := story["quoted"]):
        return
    if (message := quoted["message"]) and "from" in message:
        yield Moment(story["at"], "It quotes this message", quotes=[_quote(message, story)], ref=quoted["message_id"])
    else:
        why = "It could not be fetched." if message else "Its words are not on record for this request."
        yield Moment(story["at"], "It quotes a message", notes=[why], ref=quoted["message_id"])


def _quote(message: Json, story: Json) -> Quote:
    """The agent is told that the bot's own message is from "you"."""
    sender = message.get("sender") or message.get("from")
    author = Person(sender, message.get("name") or story["names"].get(sender)) if sender and sender != "you" else None
    attached = [json.dumps(it, ensure_ascii=False) for it in message.get("attached", ())]
    return Quote(author, message.get("text", ""), attached)


def edits(story: Json) -> Iterator[Moment]:
    for edit in story["edits"]:
        heading = "Carryon found the message edited. It now says"
        yield Moment(edit["at"], heading, "warn", text=text_of(edit), ref=edit["message_id"])
    if it := story["not_started"]:
        yield Moment(it["at"], "Not started", "warn", terms=meanings.terms("reason", it["reason"]))


def context(story: Json) -> Iterator[Moment]:
    if not (it := story["context"]):
        return
    at, heading = story["turns"][0]["at"], "Earlier messages of the group that the agent was given"
    if it["gap"]:
        terms = meanings.terms("discussion", it["gap"])
        yield Moment(at, "The group's earlier messages could not be read", "warn", terms=terms)
    elif it["erased"]:
        yield Moment(at, heading, text=ERASED)
    elif messages := it["messages"]:
        tags = present(len(messages), it["cut_short"] and "older ones left out")
        yield Moment(at, heading, tags=tags, quotes=[_quote(message, story) for message in messages])


def children(story: Json) -> Iterator[Moment]:
    for child in story["children"]:
        heading = "Accepted" if child["acts_on"] else "Continued"
        link = Link("The work goes on as a new request", child["message_id"])
        yield Moment(child["at"], heading, "good", by=who(child["owner"], story), links=[link])
