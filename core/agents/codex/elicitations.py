"""Codex's requests about MCP servers: its approval of a tool call, and what a server itself asks of a person."""

import contextlib
import json
from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass, replace
from typing import Annotated, Any, Self

from pydantic import Field, FiniteFloat, TypeAdapter

from storage.notice_types import Uncarried
from storage.states import Choice, QuestionKind
from storage.values import Answer, Subject

Json = dict[str, Any]
Ask = Callable[[tuple[Subject, ...]], Awaitable[Sequence[Answer]]]

METHOD = "mcpServer/elicitation/request"
REFUSED_MODES: dict[str, Uncarried] = {
    # Whoever opened such a page would connect their own account for everyone who uses this Codex.
    "url": "sign_in",
    "openai/userVerification": "sign_in",
    # These need widgets that a card does not have.
    "openai/form": "form",
    "openaiForm": "form",
}
MAX_TRIES = 3
DECLINED: Json = {"action": "decline"}

_TYPES: dict[str, Any] = {"string": str, "integer": int, "number": FiniteFloat, "boolean": bool, "array": list[str]}
_LIMITS = {"minimum": "ge", "maximum": "le", "minLength": "min_length", "maxLength": "max_length"}
_LIMITS |= {"minItems": "min_length", "maxItems": "max_length"}


class CannotAsk(Exception):
    def __init__(self, why: Uncarried) -> None:
        self.why = why


@dataclass(frozen=True)
class _Field:
    name: str
    schema: Json
    choices: dict[str, Any]
    """This maps each option's label to its value."""

    @classmethod
    def parse(cls, name: str, schema: Json) -> Self:
        among = schema.get("items") or schema
        if titled := among.get("oneOf") or among.get("anyOf"):
            labels, values = [it["title"] for it in titled], [it["const"] for it in titled]
        else:
            values = among.get("enum") or []
            labels = among.get("enumNames") or values
        if not len(set(labels)) == len(labels) == len(values):
            labels = values
        return cls(name, schema, dict(zip(labels, values, strict=True)))

    def subject(self, server: str, message: str) -> Subject:
        schema = self.schema
        limits = [f"{key}: {schema[key]}" for key in ("format", *_LIMITS) if schema.get(key) is not None]
        form = ", ".join([*([schema["type"]] if schema["type"] in ("integer", "number") else []), *limits])
        title = (schema.get("title") or self.name) + (f" ({form})" if form else "")
        labels = ("true", "false") if schema["type"] == "boolean" else self.choices
        return Subject(
            QuestionKind.INPUT,
            "\n".join(filter(None, (message, title, schema.get("description")))),
            options=tuple((label, "") for label in labels),
            server=server,
            several=schema["type"] == "array",
        )

    def value(self, text: str) -> Any:
        """Raise ValueError or KeyError if the answer does not fit."""
        given: Any = text
        if self.schema["type"] == "array":
            parts = [text] if text in self.choices else text.replace("，", ",").split(",")
            given = [*dict.fromkeys(self._chosen(part.strip()) for part in parts)]
        elif self.choices:
            given = self._chosen(text.strip())
        limits = {ours: self.schema[key] for key, ours in _LIMITS.items() if self.schema.get(key) is not None}
        wanted: Any = Annotated[_TYPES[self.schema["type"]], Field(**limits)]
        return TypeAdapter(wanted).validate_python(given)

    def _chosen(self, text: str) -> Any:
        numbered = {str(number): value for number, value in enumerate(self.choices.values(), 1)}
        return (numbered | {label.casefold(): value for label, value in self.choices.items()})[text.casefold()]


@dataclass(frozen=True)
class Elicitation:
    server: str
    refused: Uncarried | None = None
    approval: Subject | None = None
    message: str = ""
    fields: tuple[_Field, ...] = ()

    @classmethod
    def parse(cls, params: Json) -> Self:
        """A form is asked only for its required fields, unless it has none."""
        server, meta = params["serverName"], params.get("_meta") or {}
        if params["mode"] != "form":
            return cls(server, refused=REFUSED_MODES.get(params["mode"], "form"))
        message, schema = params["message"], params["requestedSchema"]
        if fields := schema["properties"]:
            names = [name for name in schema.get("required") or () if name in fields] or fields
            return cls(server, message=message, fields=tuple(_Field.parse(name, fields[name]) for name in names))
        if meta.get("codex_approval_kind") == "mcp_tool_call":
            arguments = json.dumps(meta.get("tool_params") or {}, ensure_ascii=False, indent=1)
            message = f"{meta.get('tool_name') or message}\n{arguments}"
        once = "session" not in (meta.get("persist") or ())
        return cls(server, approval=Subject(QuestionKind.TOOL, message, server=server, once=once))

    async def respond(self, ask: Ask) -> Json:
        if self.refused:
            raise CannotAsk(self.refused)
        if not self.approval:
            return await self._fill_in(ask)
        match await ask((self.approval,)):
            case [Answer(choice=Choice.ALLOW)]:
                return {"action": "accept", "content": {}}
            case [Answer(choice=Choice.ALLOW_FOR_SESSION)]:  # With "always", Codex would edit the user's config.
                return {"action": "accept", "content": {}, "_meta": {"persist": "session"}}
        return DECLINED

    async def _fill_in(self, ask: Ask) -> Json:
        """Each round repeats the earlier subjects, whose answers the core has, and adds those that did not fit."""
        content: Json = {}
        subjects: tuple[Subject, ...] = ()
        missing = self.fields
        for tries in range(MAX_TRIES):
            subjects += tuple(replace(it.subject(self.server, self.message), again=tries > 0) for it in missing)
            if not (answers := await ask(subjects)):
                return DECLINED
            for field, answer in zip(missing, answers[-len(missing) :], strict=True):
                with contextlib.suppress(ValueError, KeyError):
                    content[field.name] = field.value(answer.text or "")
            if not (missing := tuple(it for it in missing if it.name not in content)):
                return {"action": "accept", "content": content}
        raise CannotAsk("form")
