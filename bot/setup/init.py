"""`carryon init` asks a few questions, and writes a config that works."""

import asyncio
import os
import sys
from collections.abc import Iterator
from contextlib import aclosing
from dataclasses import dataclass, replace
from pathlib import Path

from bot.lark.api import LarkApi
from bot.setup import CannotSetUp, language, lark_checks, lark_scopes, package_hosts, program, prompts
from bot.setup.config_file import Draft, Values, check_room, save
from bot.setup.findings import CheckResult, Status
from bot.setup.lark_domains import Hosts
from config.settings import DOMAIN, ENV_PREFIX, Lark, Settings
from core.agents import registry
from core.agents.errors import CheckFailed
from core.sandbox import boundary, local_hosts, programs

_APP_ID = prompts.shaped(r"(cli_\w+)?", "an App ID (cli_…). Copy it from the developer console, under Credentials")
_OPEN_ID = prompts.shaped(r"(ou_[\w-]+)?", "an open id (ou_…). Leave it out if you do not know yours")
_DOMAIN = prompts.shaped(f"({DOMAIN})?", "feishu, lark or a URL")
_SECRET = prompts.shaped(r".*[^…. ].*", "a value. Copy it from the developer console")
_YES_OR_NO = prompts.shaped(r"(?i)(y|yes|n|no)?", "yes or no")
_STAND_IN = {"app_id": "cli_0", "app_secret": "-", "transport": "websocket"}


@dataclass(frozen=True)
class Given:
    """These answers were already given as command-line options."""

    project: Path | None
    scan: bool
    app_id: str | None
    user: str | None
    transport: str
    hosts: Hosts
    downloads: bool | None
    language: str | None = None


def run(config_file: Path, agent: str, given: Given, force: bool, config_option: list[str]) -> None:
    check_room(config_file, force)
    user = prompts.option("--user", given.user or "", _OPEN_ID)
    home = Path(named).expanduser().resolve() if (named := os.environ.get("CODEX_HOME")) else None
    new = Draft(_project(given), _STAND_IN, user, home, agent)
    so_far = new.settings(config_file)  # This raises any other error before an app is created.
    new = replace(new, downloads=_downloads(given.downloads, so_far))
    app_id = _app_id(given)
    new, brand = _typed(new, app_id, given.hosts, config_file) if app_id else _scanned(new, given.hosts)
    new = replace(new, lark=new.lark | _transport(given.transport), user=new.user or _own_open_id())
    new = replace(new, language=language.choose(given.language, brand))
    settings = new.settings(config_file)
    save(config_file, new.text, force)
    print(f"\nWrote {config_file}, which only you can read.")
    if new.user:
        print(f"You ({new.user}) are its admin, and may use the project {new.project_name}.")
    print(f"The bot speaks {language.SHOWN[new.language]}. The key `language` changes that.")
    for caution in _cautions(settings, config_file):
        print(caution)
    print("\nNext:")
    for number, step in enumerate(_next_steps(settings, bool(app_id), config_option), 1):
        print(f"{number}. {step}".replace("\n", "\n   "))


def _project(given: Given) -> Path:
    if given.project:
        return prompts.option("--project", given.project, prompts.folder)
    return prompts.ask("The project's folder", prompts.folder, "pass --project")


def _downloads(wanted: bool | None, settings: Settings) -> Values:
    """Offer the hosts of the machine's package tools. Piped input has no line for this, so it takes the option."""
    if wanted is False or (wanted is None and not sys.stdin.isatty()):
        return {}
    found = package_hosts.find(programs.search_path(settings))
    for reason in found.unusable:
        print(f"A package tool here is set to a host that commands could not reach: {reason}.")
    if not found.hosts:
        print("No package host was found. To let the agent install packages, fill in download_hosts later.")
        return {}
    print(f"This machine's package tools download from: {', '.join(found.hosts)}")
    if any(map(local_hosts.is_loopback, found.hosts)):
        print("One of them is this machine. Listing it lets commands reach every port of its loopback.")
    question = "May the agent's commands reach these hosts, to install packages? [Y/n]"
    if not wanted and prompts.ask(question, _YES_OR_NO, "pass --downloads or --no-downloads").lower().startswith("n"):
        return {}
    return {"download_hosts": found.hosts, **({"env": found.variables} if found.variables else {})}


def _app_id(given: Given) -> str:
    """Return the id of an existing app, or an empty string if an app must be created."""
    if given.scan or given.app_id:
        return prompts.option("--app-id", given.app_id or "", _APP_ID)
    question = "Press Enter to create a Lark app by QR scan, or type an existing app's App ID"
    return prompts.ask(question, _APP_ID, "pass --scan or --app-id")


def _scanned(new: Draft, hosts: Hosts) -> tuple[Draft, str]:
    """Create an app by QR scan, and return the draft with its tenant's brand.

    Its credentials are not tested, because a new app may still need approval, and its secret must not be lost.
    """
    from bot.setup import scan

    app = scan.register(hosts)
    print(f"Lark created the app {app.app_id}.")
    lark = {"app_id": app.app_id, "app_secret": app.app_secret, "domain": app.domain}
    return replace(new, lark=lark, user=new.user or app.scanner), app.brand


def _typed(new: Draft, app_id: str, hosts: Hosts, config_file: Path) -> tuple[Draft, str]:
    domain = hosts.domain or prompts.ask("Is the app on feishu or lark? [feishu]", _DOMAIN, "pass --domain") or "feishu"
    new = replace(new, lark=_STAND_IN | {"app_id": app_id, "app_secret": _secret("App Secret"), "domain": domain})
    found = asyncio.run(_try_credentials(new.settings(config_file).lark))
    if found.status is Status.FAULT:
        raise CannotSetUp(f"{found.found}\n{found.fix}\nNothing was written.")
    print(found.found)
    return new, domain


async def _try_credentials(app: Lark) -> CheckResult:
    async with aclosing(LarkApi(app)) as api:
        return await lark_checks.credentials(api, app.url, names=("the App ID", "the App Secret", "--domain"))


def _transport(transport: str) -> dict[str, str]:
    if transport != "webhook":
        return {"transport": transport}
    print(
        "A webhook needs two more values. In the developer console, under the events' encryption, set an Encrypt Key."
    )
    keys = {"encrypt_key": _secret("Encrypt Key"), "verification_token": _secret("Verification Token")}
    return {"transport": transport, **keys}


def _secret(name: str) -> str:
    return prompts.ask(f"{name} (not shown)", _SECRET, "pipe it in on a line of its own", hidden=True)


def _own_open_id() -> str | None:
    if not sys.stdin.isatty():
        return None
    return prompts.ask("Your open id (ou_…), or Enter if you do not know it", _OPEN_ID, "pass --user") or None


def _cautions(settings: Settings, config_file: Path) -> list[str]:
    cautions = []
    if overriding := sorted(name for name in os.environ if name.upper().startswith(ENV_PREFIX)):
        cautions.append(f"These variables override the file while they are set: {', '.join(overriding)}.")
    if needed := boundary.config_folder_is_needed(settings, config_file):
        cautions.append(f"Move it into a folder of its own: this one holds {needed}, so commands cannot be denied it.")
    return cautions


def _agent_steps(agent: str, login: str) -> Iterator[str]:
    try:
        registry.check_installed(agent)
    except CheckFailed as error:
        yield str(error)
    label = registry.label(agent)
    if variable := registry.advice(agent).key_variable:
        yield f"Put the key for {label} in the variable {variable}, wherever you run the next commands."
    else:
        yield f"Log in to {label}, unless it is logged in already:\n{login}"


def _next_steps(settings: Settings, by_hand: bool, config_option: list[str]) -> list[str]:
    def command(name: str) -> str:
        return program.typed(name, *config_option)

    webhook = settings.lark.transport == "webhook"
    steps = []
    if by_hand:
        steps.append(
            f"In the developer console, switch on the app's bot and add its scopes:\n{' '.join(lark_scopes.SCOPES)}"
        )
    steps += [
        *(step for agent in settings.agents_in_use for step in _agent_steps(agent, command("login"))),
        f"Check the set-up:\n{command('doctor')}",
        f"Start Carryon:\n{command('serve')}",
    ]
    if by_hand or webhook:
        way = f"https://YOUR-HOST/lark/events, through an HTTPS proxy in front of {settings.server.listen}"
        steps.append(
            f"While it runs, have the console send these {f'to {way}' if webhook else 'over the long connection'}, "
            f"and publish a version:\nevents: {' '.join(lark_scopes.EVENTS)}\n"
            f"callbacks: {' '.join(lark_scopes.CALLBACKS)}"
        )
    if settings.grants:
        steps.append(
            "Send the bot a task in a direct chat. If it refuses you, this app knows you by another open id.\n"
            "The refusal has that id. Put it in the config wherever the old one stands. It applies as soon as you save."
        )
    else:
        steps.append(
            "Send the bot any message. Nobody is let in yet, so it refuses, with a grant that holds your open id.\n"
            "Paste that at the end of the config, and put the id in `admins` too. It applies as soon as you save."
        )
    return [*steps, f"To keep Carryon running, install the unit that this prints:\n{command('service')}"]
