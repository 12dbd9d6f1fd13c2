"""These handlers read the arguments of the commands with which admins manage access and other people's holds."""

import re

from bot.chat.handlers import Invocation
from core.commands import access, take_over
from storage.db.database import Tx

_PERSON, _GROUP = re.compile(r"ou_[A-Za-z0-9_-]{1,125}"), re.compile(r"oc_[A-Za-z0-9_-]{1,125}")
_MEMBERS = ("members", "everyone", "all", "_all", "成员", "群成员", "所有人", "全部")
_SEPARATORS = "@,，、"


def grant(tx: Tx, sent: Invocation) -> None:
    access.grant(tx, sent.origin, _order(sent), sent.settings)


def revoke(tx: Tx, sent: Invocation) -> None:
    access.revoke(tx, sent.origin, _order(sent), sent.settings)


def who_am_i(tx: Tx, sent: Invocation) -> None:
    access.who_am_i(tx, sent.origin, sent.settings)


def list_holds(tx: Tx, sent: Invocation) -> None:
    take_over.list_holds(tx, sent.origin, sent.number or 1)


def take_over_hold(tx: Tx, sent: Invocation) -> None:
    take_over.by_number(tx, sent.origin, sent.number, sent.settings)


def _order(sent: Invocation) -> access.Order:
    """People, a group and a project may come in any order. A person's name is never read, only their id."""
    words = [word for it in sent.with_ids.split() if (word := it.strip(_SEPARATORS))]
    people = dict.fromkeys(filter(_PERSON.fullmatch, words))
    groups = dict.fromkeys(filter(_GROUP.fullmatch, words))
    rest = [word for word in words if word not in people and word not in groups]
    # A project may itself be called "all", so only one such word counts, and only if no person is named.
    if keyword := next((word for word in rest if word.lower() in _MEMBERS and not people), None):
        rest.remove(keyword)
    return access.Order(tuple(people), keyword is not None, " ".join(rest), tuple(groups))
