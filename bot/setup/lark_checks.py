"""These checks test the Lark app without showing anything in a chat."""

import time
import uuid
from collections.abc import AsyncIterator, Awaitable, Sequence

from yarl import URL

from bot.lark import messages
from bot.lark.api import LarkApi
from bot.lark.errors import MISSING_SCOPE, LarkError, Trouble
from bot.setup import lark_scopes
from bot.setup.findings import CheckResult, Status
from config.settings import Lark

BOT_ENABLED = 2
NOT_IN_CHAT = "230002"
_NO_MESSAGE = "om_" + "0" * 32
_SWITCH_ON = "In the developer console, add the Bot feature and publish a version. An admin may have to approve it."
_FIXES = {
    "no_answer": "Check the network and any proxy, and that the domain is right.",
    "230006": _SWITCH_ON,
    NOT_IN_CHAT: "Add the bot to that chat, or correct the chat's id.",
    "230013": "In the developer console, widen the app's availability to that person, and publish a version.",
    "230018": "Ask the group's owner to let the bot post.",
    "230035": "Ask the group's owner to let the bot post.",
    "230027": f"In the developer console, add the scope {lark_scopes.GROUP_SCOPE} and publish a version.",
    "99991672": f"In the developer console, add the scope {lark_scopes.MESSAGE_SCOPE} and publish a version.",
    "99991401": "In the developer console, add this machine's address to the app's IP allow-list.",
    "99991403": "The tenant's monthly quota of API calls is spent. Ask its admin to raise it.",
}


def fix_for(error: LarkError, otherwise: str = "Look that code up in Lark's list of error codes.") -> str:
    return _FIXES.get(error.problem) or ("Lark is busy or failing. Try again shortly." if error.passing else otherwise)


async def credentials(
    api: LarkApi, url: str, names: tuple[str, str, str] = ("lark.app_id", "lark.app_secret", "lark.domain")
) -> CheckResult:
    """Test the credentials. `names` are the names by which the person knows the app's id, secret and domain."""
    if not (error := await _refusal(api.check_credentials())):
        return CheckResult("credentials", Status.OK, f"{url} accepts the credentials of {api.app_id}.")
    found = "gave no answer of Lark's" if error.problem == "no_answer" else f"did not sign in {api.app_id}"
    fix = "Copy {} and {} from the developer console, and check {}: feishu and lark each have their own apps."
    return CheckResult("credentials", Status.FAULT, f"{url} {found} ({error}).", fix_for(error, fix.format(*names)))


async def long_connection(app: Lark) -> CheckResult:
    """Open the long connection, and close it at once. Lark sends again any message that it has put on it meanwhile."""
    from bot.lark.long_connection import CannotConnect, connect  # This brings in the SDK, which is slow to import.

    try:
        async with connect(app) as (_, endpoint):
            return CheckResult("long connection", Status.OK, f"A WebSocket to {URL(endpoint.url).host} opens.")
    except CannotConnect as error:
        fix = 'Mend that cause. If your network allows no WebSockets, set lark.transport = "webhook".'
        return CheckResult("long connection", Status.FAULT, f"It does not open: {error}.", fix)


async def bot(api: LarkApi) -> CheckResult:
    try:
        info = await api.bot_info()
    except LarkError as error:
        return CheckResult(
            "bot", Status.FAULT, f"Lark shows no bot for this app ({error}).", fix_for(error, _SWITCH_ON)
        )
    if (status := info.activate_status) != BOT_ENABLED:
        return CheckResult("bot", Status.FAULT, f"The bot is not switched on (its status is {status}).", _SWITCH_ON)
    return CheckResult("bot", Status.OK, f"{info.app_name} is switched on.")


async def scopes(api: LarkApi, groups: Sequence[str]) -> AsyncIterator[CheckResult]:
    yield await _message_scope(api)
    for group in groups:
        yield await _group_scope(api, group)
    if not groups:
        found = (
            f"{lark_scopes.GROUP_SCOPE} shows only in a group, and no grant names one. `--live CHAT` tries it in any."
        )
        yield CheckResult("scopes", Status.UNCHECKED, found)
    others = [
        scope for scope in lark_scopes.SCOPES if scope not in (lark_scopes.MESSAGE_SCOPE, lark_scopes.GROUP_SCOPE)
    ]
    yield CheckResult(
        "scopes",
        Status.UNCHECKED,
        f"These cannot be checked from here; see that the developer console has them.\nscopes: {' '.join(others)}\n"
        f"events: {' '.join(lark_scopes.EVENTS)}\ncallbacks: {' '.join(lark_scopes.CALLBACKS)}",
    )


async def listing_refusal(api: LarkApi, chat: str) -> LarkError | None:
    return await _refusal(anext(api.since(chat, "", time.time()), None))


async def _message_scope(api: LarkApi) -> CheckResult:
    """Read and answer a message that does not exist. Lark says that it is unknown only if the app has the scope."""
    answers = {
        "read": await _refusal(api.get(_NO_MESSAGE)),
        "send": await _refusal(api.reply(_NO_MESSAGE, messages.note("carryon doctor"), uuid.uuid4().hex)),
    }
    errors = {verb: error for verb, error in answers.items() if error}
    if denied := [verb for verb, error in errors.items() if error.problem in MISSING_SCOPE]:
        found = f"{lark_scopes.MESSAGE_SCOPE} is missing: the bot may not {' or '.join(denied)} messages."
        return CheckResult("scopes", Status.FAULT, found, _FIXES["99991672"])
    for error in errors.values():
        if error.passing or error.trouble is Trouble.SETUP:
            return CheckResult("scopes", Status.FAULT, f"The bot cannot use messages ({error}).", fix_for(error))
    return CheckResult("scopes", Status.OK, f"{lark_scopes.MESSAGE_SCOPE}: the bot may read and send messages.")


async def _group_scope(api: LarkApi, group: str) -> CheckResult:
    if not (error := await listing_refusal(api, group)):
        return CheckResult("scopes", Status.OK, f"{lark_scopes.GROUP_SCOPE}: the bot may read {group}.")
    status = Status.WARNING if error.problem == NOT_IN_CHAT else Status.FAULT
    return CheckResult("scopes", status, f"The bot cannot read the granted group {group} ({error}).", fix_for(error))


async def _refusal(call: Awaitable[object]) -> LarkError | None:
    try:
        await call
    except LarkError as error:
        return error
    return None
