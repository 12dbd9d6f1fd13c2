"""This module renders the notices about who is let in, and about held work that an admin takes over."""

import json

from bot.lark import messages
from bot.lark.messages import Button, Outgoing
from bot.render.phrases import duration, listed, one_line
from bot.words import Words
from core.commands.access import MAX_PEOPLE
from storage import notice_types
from storage.states import AccessDecision, ButtonAction

MAX_PROJECTS = 20
MAX_LINES = 60


def refusal(notice: notice_types.Refused, say: Words) -> Outgoing:
    """The sender's ids are always there, because a card may never reach an admin."""
    if notice.remedy == "wait":
        return messages.note("\n".join([say("refused.wait"), *_ids(notice.user, notice.group, say)]))
    if notice.remedy == "ask_admin":
        return messages.note(say("refused.ask_admin"), code=_command(notice.user, notice.group))
    entry = {"project": notice.project, "users": [notice.user], "chats": notice.group and [notice.group]}
    lines = [f"{key} = {json.dumps(value, ensure_ascii=False)}" for key, value in entry.items() if value]
    return messages.note(say("refused.config"), code="\n".join(["[[grants]]", *lines]))


def card(notice: notice_types.AccessCard, say: Words) -> Outgoing:
    who = f"{notice.name} ({notice.person})" if notice.name else notice.person
    paragraphs = [say("access.card.in_group" if notice.group else "access.card.direct", who=who, group=notice.group)]
    if notice.decision:
        paragraphs.append(say(f"access.card.{notice.decision}", by=notice.by, projects=_names(notice.projects, say)))
        colour = "green" if notice.decision is AccessDecision.ALLOWED else "grey"
        return messages.card(say(f"access.title.{notice.decision}"), colour, paragraphs)
    paragraphs += [say("access.card.outsider")] if notice.outsider else []
    paragraphs.append(say("access.card.means_group" if notice.group else "access.card.means_direct"))
    if len(notice.projects) > MAX_PROJECTS:
        paragraphs.append(say("access.card.other_project", command=_command(notice.person, notice.group)))
    buttons = [
        Button(
            say("access.allow", project=one_line(name)), {"access": notice.number, "project": name}, "primary_filled"
        )
        for name in notice.projects[:MAX_PROJECTS]
    ]
    buttons.append(Button(say("access.refuse"), {"access": notice.number}, "danger"))
    return messages.card(say("access.title.open"), "orange", paragraphs, buttons, showing=notice.person)


def answer(notice: notice_types.AccessAnswer, say: Words) -> list[str]:
    return [say("access.welcome" if notice.projects else "access.refused", projects=_names(notice.projects, say))]


def changed(notice: notice_types.AccessChanged, say: Words) -> list[str]:
    def words(line: notice_types.AccessLine) -> str:
        key = "granted_in_group" if line.who and line.change == "granted" and notice.in_group else line.change
        table = "person" if line.who else "members"
        return say(f"access.{table}.{key}", who=line.who, projects=_names(line.projects, say))

    return listed([words(line) for line in notice.lines], say, MAX_LINES)


def unclear(notice: notice_types.GrantUnclear, say: Words) -> list[str]:
    problem = say(f"access.unclear.{notice.problem}", projects=_names(notice.projects, say), most=MAX_PEOPLE)
    return [problem, say(f"access.usage.{notice.command}")]


def who_am_i(notice: notice_types.WhoAmI, say: Words) -> list[str]:
    return [
        *([say("whoami.name", name=notice.name)] if notice.name else []),
        *_ids(notice.person, notice.group, say),
        say("whoami.projects" if notice.projects else "whoami.nothing", projects=_names(notice.projects, say)),
        *([say("whoami.admin")] if notice.admin else []),
    ]


def holds(notice: notice_types.Holds, say: Words) -> Outgoing:
    if not notice.holds:
        return messages.note(say("holds.none"))
    paragraphs = [
        say(
            "holds.line",
            number=it.number,
            text=it.text,
            owner=it.owner,
            project=one_line(it.project),
            where=say("holds.in_group" if it.group else "holds.direct", group=it.group),
            time=duration(it.seconds, say),
            why=say(f"reason.{it.reason}"),
        )
        for it in notice.holds
    ]
    paragraphs += [say("holds.more", page=notice.next_page)] if notice.next_page else []
    buttons = [
        Button(say("holds.take_over", number=it.number), {"request": it.request, "deed": ButtonAction.TAKE_OVER})
        for it in notice.holds
    ]
    return messages.card(say("holds.title", count=notice.total), "orange", [*paragraphs, say("holds.hint")], buttons)


def taken_over(notice: notice_types.TakenOver, say: Words) -> Outgoing:
    text = say("takeover.told_group" if notice.in_group else "takeover.told_direct", admin=notice.admin)
    return messages.card(say("takeover.title"), "blue", [text], calling=notice.owner)


def taking_over(notice: notice_types.TakingOver, say: Words) -> list[str]:
    return [say("takeover.in_group" if notice.in_group else "takeover.here", text=notice.text)]


def needs_grant(notice: notice_types.TakeoverNeedsGrant, say: Words) -> Outgoing:
    command = _command(notice.admin, notice.group, notice.project)
    return messages.note(say("takeover.needs_grant", project=one_line(notice.project)), code=command)


def _ids(person: str, group: str | None, say: Words) -> list[str]:
    return [say("whoami.person", id=person), *([say("whoami.group", id=group)] if group else [])]


def _command(*words: str | None) -> str:
    return " ".join(["/grant", *filter(None, words)])


def _names(projects: list[str], say: Words) -> str:
    return ", ".join(listed([one_line(name) for name in projects], say, MAX_PROJECTS))
