"""The names that users and their scripts rely on, as the code on the path has them.

`freeze.py` runs this on a release, and the tests run it on today's code.
"""

import ast
import enum
import importlib
import inspect
import json
import re
import typing

import aiohttp
import pydantic
import typer
from sqlmodel import SQLModel
from yarl import URL

from bot.audit.web.site import Site
from bot.chat.commands import COMMANDS
from bot.cli import app
from bot.demo.lark import LarkSimulator
from bot.demo.model import ScriptedModel
from config.settings import Settings
from storage import states, tables  # noqa: F401 (importing the tables registers them)
from tests.journeys.audit.store import carryon, signed_in
from tests.journeys.steps import DONE
from tests.journeys.world import World, until

MODULES = (
    *("config.live", "config.reader", "config.settings", "core.evidence", "core.planner"),
    *("bot.demo.lark", "bot.demo.model"),
)
FROZEN_AS = {"ButtonAction": "Deed", "ClickResult": "Response", "DeferredKind": "ErrandKind"}
"""The values of these enums are stored, and the frozen lists give them under the names that the enums had then."""
LARKS_OWN = ("sent", "read_back")
"""The values of these JSON keys are in Lark's format."""


def declared():
    """What can be read from the code."""
    return {
        "commands": sorted(_commands(typer.main.get_command(app), "carryon")),
        "config": sorted(_config(Settings, "")),
        "chat commands": sorted(COMMANDS),
        "stored fields": sorted(str(column) for table in SQLModel.metadata.tables.values() for column in table.columns),
        "stored values": sorted(
            f"{FROZEN_AS.get(name, name)}: {member.value}"
            for name, kind in vars(states).items()
            if isinstance(kind, enum.EnumType)
            for member in kind
        ),
    }


def _commands(command, path):
    yield path
    arguments = [it for it in command.params if it.param_type_name == "argument"]
    yield from (f"{path} <argument {number}>" for number, _ in enumerate(arguments, 1))
    for option in (it for it in command.params if it not in arguments):
        for flag in option.opts:
            yield f"{path} {flag}" if option.is_flag else f"{path} {flag} VALUE"
            yield from (f"{path} {flag} {choice}" for choice in _choices(option.type_descriptor.annotation))
    for name, child in getattr(command, "commands", {}).items():
        yield from _commands(child, f"{path} {name}")


def _choices(kind):
    return typing.get_args(kind) if typing.get_origin(kind) is typing.Literal else ()


def _config(kind, path):
    """Each key, whether it may be left out, and the words that it takes."""
    if isinstance(kind, type) and issubclass(kind, pydantic.BaseModel):
        for name, field in kind.model_fields.items():
            key = f"{path}.{name}".lstrip(".")
            yield key
            if not field.is_required():
                yield f"{key} is optional"
            yield from _config(field.annotation, key)
    yield from (f"{path} = {word}" for word in _choices(kind))
    for inner in typing.get_args(kind):
        yield from _config(inner, path)


def python():
    """Each public name, with its parameters if it can be called."""
    found = {"bot.cli.app": None}
    for module in map(importlib.import_module, MODULES):
        for name in getattr(module, "__all__", None) or _defined_in(module):
            path, thing = f"{module.__name__}.{name}", getattr(module, name)
            if name == "log" or isinstance(thing, typing.TypeVar):
                continue
            found[path] = _parameters(thing)
            found |= {f"{path}.{member}": _parameters(getattr(thing, member, None)) for member in _members(thing)}
    return {path: found[path] for path in sorted(found) if "._" not in path}


def _defined_in(module):
    for node in ast.parse(inspect.getsource(module)).body:
        match node:
            case ast.FunctionDef(name) | ast.AsyncFunctionDef(name) | ast.ClassDef(name):
                yield name
            case ast.AnnAssign(ast.Name(name)):
                yield name
            case ast.Assign([target]):
                yield from (it.id for it in ast.walk(target) if isinstance(it, ast.Name))


def _members(thing):
    """Those that our own classes declare, and those that a simulator sets on itself."""
    ours = [kind for kind in getattr(thing, "__mro__", ()) if _is_ours(kind)]
    names = {name for kind in ours for name in (*vars(kind), *inspect.get_annotations(kind))}
    if thing is LarkSimulator or thing is ScriptedModel:
        names |= set(vars(LarkSimulator() if thing is LarkSimulator else ScriptedModel(list)))
    return names - {"model_config"}


def _is_ours(thing):
    return getattr(thing, "__module__", "").partition(".")[0] in ("bot", "config", "core", "storage")


def _parameters(thing):
    """Like "a b? * c?", where a question mark stands for a default."""
    if not (inspect.isroutine(thing) or inspect.isclass(thing)) or not _is_ours(thing):
        return None
    if isinstance(thing, enum.EnumType) or (inspect.isclass(thing) and issubclass(thing, Exception)):
        return None
    words = []
    for it in inspect.signature(thing).parameters.values():
        if it.kind in (it.KEYWORD_ONLY, it.VAR_KEYWORD) and "*" not in words:
            words.append("*")
        name = {it.VAR_POSITIONAL: "args?", it.VAR_KEYWORD: "keywords?"}.get(it.kind)
        words.append(name or it.name + "?" * (it.default is not it.empty))
    return " ".join(words)


def printed(config):
    """What the commands that read the records print about a store."""

    def out(*words):
        return carryon(config, *words).stdout

    listed = json.loads(out("audit", "list", "--json"))
    return {
        "audit list": listed,
        "audit show": [json.loads(out("audit", "show", request["message_id"], "--json")) for request in listed],
        "audit export": [json.loads(line) for line in out("audit", "export").splitlines()],
        "audit export --records": [json.loads(line) for line in out("audit", "export", "--records").splitlines()],
        "audit verify": json.loads(out("audit", "verify", "--json")),
        "audit replay": json.loads(out("audit", "replay", "--json")),
        "holds": json.loads(out("holds", "--json")),
    }


def reported(store):
    """The JSON keys and CSV columns of those commands. It spoils the store, so that there are findings to print."""
    found = {key for command, value in printed(store.config).items() for key in _keys(value, f"{command}: ")}
    for command in ("audit export --format csv", "audit export --records --format csv"):
        columns = store.out(*command.split()).partition("\n")[0].split(",")
        found |= {f"{command}: column {number} is {name.strip(chr(34))}" for number, name in enumerate(columns, 1)}
    store.execute("UPDATE decisions SET evidence = json_set(evidence, '$.stopped', json('true'))")
    for command in ("audit verify", "audit replay"):
        found |= set(_keys(json.loads(store.run(*command.split(), "--json").stdout), f"{command}: "))
    return {"records": sorted(found)}


async def served():
    """What only a running service shows."""
    async with World.create() as world:
        world.settings["metrics"] = {"listen": "127.0.0.1:0"}
        chat = world.chat()
        await world.service.start()
        request, gate = await chat.begin("Go.", then=[DONE])
        await until(lambda: request.reactions)  # a metric names only the kinds of call that were made
        gate.set()
        await chat.reaches(request, "done")
        return {"service": sorted(await _served_by(world, request.id))}


async def _served_by(world, request_id):
    found, public = set(), URL(world.service.webhook)
    async with aiohttp.ClientSession() as http:
        for path in ("/healthz", "/readyz"):
            async with http.get(public.with_path(path), raise_for_status=True) as response:
                found |= set(_keys(await response.json(), f"GET {path}: "))
        async with http.get(world.log("metrics_listening")[-1]["url"], raise_for_status=True) as response:
            found |= {f"GET {response.url.path}: {name}" for name in _metrics(await response.text())}
    if await world.lark.check_url():
        found.add(f"POST {public.path}")
    async with Site(world.service.db) as site, signed_in(site) as http:
        for path, query in (("/", {}), ("/show", {"id": request_id})):
            async with http.get(path, params=query, raise_for_status=True):
                found.add(f"audit web: GET {path}")
    for command in ("doctor", "audit verify --live", "runtime status", "runtime stop"):
        found |= set(_keys(json.loads((await world.cli(*command.split(), "--json")).stdout), f"{command}: "))
    return found


def _metrics(text):
    """Each with its type, its labels and their values. The library's own metrics are left out."""
    yield from re.findall(r"^# TYPE (carryon_.*)", text, re.MULTILINE)
    for name, labels in re.findall(r"^(carryon_\w+)\{(.*)\}", text, re.MULTILINE):
        yield from (f"{name} {key}={value}" for key, value in re.findall(r'(\w+)="(.*?)"', labels) if key != "le")


def _keys(value, path):
    if isinstance(value, list):
        for each in value:
            yield from _keys(each, f"{path}[]")
    elif isinstance(value, dict):
        for key, each in value.items():
            yield f"{path}.{key}"
            if key not in LARKS_OWN:
                yield from _keys(each, f"{path}.{key}")
