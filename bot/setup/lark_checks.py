"""These checks test the Lark app without showing anything in a chat."""

import time
import uuid
from collections.abc import AsyncIterator, Awaitable, Sequence

from yarl import URL

from bot.lark import advice, codes, messages
from bot.lark.api import LarkApi
from bot.lark.codes import Fix
from bot.lark.errors import MISSING_SCOPE, LarkError, Trouble
from bot.setup import lark_scopes
from bot.setup.findings import CheckResult, Status
from config.settings import Lark

BOT_ENABLED = 2
_NO_MESSAGE = "om_" + "0" * 32
_SWITCH_ON = advice.how_to(Fix.BOT)


def fix_for(error: LarkError, otherwise: str = "Look that code up in Lark's list of error codes.") -> str:
    if error.problem == "no_answer":
        return "Check the network and any proxy, and that the domain is right."
    return advice.on(error) or ("Lark is busy or failing. Try again shortly." if error.passing else otherwise)


async def credentials(
    api: LarkApi, url: str, names: tuple[str, str, str] = ("lark.app_id", "lark.app_secret", "lark.domain")
) -> CheckResult:
    """Test the credentials. `names` are the names by which the person knows the app's id, secret and domain."""
    if not (error := await _refusal(api.check_credentials())):
        return CheckResult("credentials", Status.OK, f"{url} accepts the credentials of {api.app_id}.")
    found = "gave no answer of Lark's" if error.problem == "no_answer" else f"did not sign in {api.app_id}"
    fix = "Copy {} and {} from the developer console, and check {}: feishu and lark each have their own apps."
    fix = fix.format(*names)
    if error.fix is Fix.APP:  # Lark also gives one of these codes for a wrong secret.
        fix += " If they are right, ask the tenant's admin to enable the app."
    elif error.fix is not Fix.SECRET:
        fix = fix_for(error, fix)
    return CheckResult("credentials", Status.FAULT, f"{url} {found} ({error}).", fix)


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
    yield await _file_scope(api)
    for group in groups:
        yield await _group_scope(api, group)
    if not groups:
        found = (
            f"{lark_scopes.GROUP_SCOPE} shows only in a group, and no grant names one. `--live CHAT` tries it in any."
        )
        yield CheckResult("scopes", Status.UNCHECKED, found)
    tested = (lark_scopes.MESSAGE_SCOPE, lark_scopes.FILE_SCOPE, lark_scopes.GROUP_SCOPE)
    others = [scope for scope in lark_scopes.SCOPES if scope not in tested]
    yield CheckResult(
        "scopes",
        Status.UNCHECKED,
        f"These cannot be checked from here; see that the developer console has them.\nscopes: {' '.join(others)}\n"
        f"events: {' '.join(lark_scopes.EVENTS)}\ncallbacks: {' '.join(lark_scopes.CALLBACKS)}",
    )


async def admins(api: LarkApi, open_ids: Sequence[str]) -> AsyncIterator[CheckResult]:
    """Each app has its own id for a person, and a scan may have given that of the app which registers apps."""
    for open_id in open_ids:
        error = await _refusal(api.address(open_id))
        if error and error.code in codes.FOREIGN_USER:
            fix = (
                "Have that person message the bot while `carryon serve` runs. Its refusal has their id for this app. "
                f"Put that in the config wherever {open_id} stands."
            )
            yield CheckResult("admins", Status.FAULT, f"{open_id} is nobody's open id in this app ({error}).", fix)
        elif error and error.trouble is not Trouble.REFUSED:
            yield CheckResult("admins", Status.UNCHECKED, f"Lark did not say whether it knows {open_id} ({error}).")
        else:
            yield CheckResult("admins", Status.OK, f"Lark does not object to the open id {open_id}.")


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
        return CheckResult("scopes", Status.FAULT, found, advice.how_to(Fix.SCOPE))
    for error in errors.values():
        if error.passing or error.trouble is Trouble.SETUP:
            return CheckResult("scopes", Status.FAULT, f"The bot cannot use messages ({error}).", fix_for(error))
    return CheckResult("scopes", Status.OK, f"{lark_scopes.MESSAGE_SCOPE}: the bot may read and send messages.")


async def _file_scope(api: LarkApi) -> CheckResult:
    """Upload an empty file. Lark objects to its size only if the app has the scope."""
    error, scope = await _refusal(api.upload_file("empty", b"")), lark_scopes.FILE_SCOPE
    if error and error.problem in MISSING_SCOPE:
        found = f"{scope} is missing: the bot may not send files, images or long answers."
        return CheckResult("scopes", Status.FAULT, found, advice.how_to(Fix.SCOPE, scope))
    if error and error.trouble is not Trouble.REFUSED:
        return CheckResult("scopes", Status.UNCHECKED, f"Lark did not say whether the app has {scope} ({error}).")
    return CheckResult("scopes", Status.OK, f"{scope}: the bot may send files.")


async def _group_scope(api: LarkApi, group: str) -> CheckResult:
    if not (error := await listing_refusal(api, group)):
        return CheckResult("scopes", Status.OK, f"{lark_scopes.GROUP_SCOPE}: the bot may read {group}.")
    status = Status.WARNING if error.fix is Fix.MEMBERSHIP else Status.FAULT
    found = f"The bot cannot read the granted group {group} ({error})."
    if error.problem in MISSING_SCOPE:
        found += " There it cannot read its answers back, fetch earlier messages or names, or hear without a mention."
    return CheckResult("scopes", status, found, fix_for(error))


async def _refusal(call: Awaitable[object]) -> LarkError | None:
    try:
        await call
    except LarkError as error:
        return error
    return None
