"""This module says how to correct each fault of the app's set-up, for `carryon doctor` and for the log."""

import re

from bot.lark.codes import Fix
from bot.lark.errors import LarkError
from bot.setup import lark_scopes

_EXTERNAL = "switch on the app's external sharing and publish a version."
_ADVICE = {
    Fix.SECRET: "Copy lark.app_id and lark.app_secret from the developer console, check lark.domain, and restart "
    "Carryon. Feishu and Lark each have their own apps.",
    Fix.APP: "Ask the tenant's admin to enable the app. If that is done, check lark.app_secret and restart Carryon.",
    Fix.BOT: "In the developer console, add the Bot feature and publish a version. An admin may have to approve it.",
    Fix.SCOPE: "In the developer console, add the scope {scope} and publish a version.",
    Fix.PERMISSION: f"In the developer console, add the scope {lark_scopes.GROUP_SCOPE} and publish a version. "
    f"If the chat has people from another company, also {_EXTERNAL}",
    Fix.AVAILABILITY: "In the developer console, widen the app's availability to that person, and publish a version.",
    Fix.ADDRESS: "In the developer console, add this machine's address to the app's IP allow-list.",
    Fix.QUOTA: "The tenant's monthly quota of API calls is spent. Ask its admin to raise it.",
    Fix.STORAGE: "The tenant's storage is full, or its encryption key was deleted. Ask its admin to correct that.",
    Fix.MEMBERSHIP: "Add the bot to that chat, or correct the chat's id.",
    Fix.POSTING: "Ask the group's owner, or the person who has blocked the bot, to let the bot post.",
    Fix.EXTERNAL: f"The chat has people from another company. In the developer console, {_EXTERNAL}",
}


def how_to(fix: Fix, scope: str = lark_scopes.MESSAGE_SCOPE) -> str:
    return _ADVICE[fix].format(scope=scope)


def on(error: LarkError) -> str | None:
    """Return None if the error is no fault of the set-up. Lark's message lists the scopes of which one would do."""
    named = (scope for scope in re.findall(r"im:[\w.:]*\w", str(error)) if scope in lark_scopes.SCOPES)
    return how_to(error.fix, next(named, lark_scopes.MESSAGE_SCOPE)) if error.fix else None
