"""Typed answers become the values that an MCP server's form asks for."""

import pytest

from core.agents.codex.elicitations import MAX_TRIES, CannotAsk, Elicitation
from storage.values import Answer

COLOURS = {"type": "array", "items": {"type": "string", "enum": ["red", "green", "a, b"]}, "maxItems": 2}


def form(field):
    schema = {"type": "object", "properties": {"it": field}}
    return Elicitation.parse({"serverName": "s", "mode": "form", "message": "Which?", "requestedSchema": schema})


def answering(text, rounds=None):
    async def ask(subjects):
        (rounds if rounds is not None else []).append(subjects)
        return [Answer(text=text)] * len(subjects)

    return ask


@pytest.mark.parametrize(
    ("field", "text", "value"),
    [
        ({"type": "string"}, "007", "007"),
        ({"type": "number", "minimum": 0.5}, "1.5", 1.5),
        ({"type": "boolean"}, "Yes", True),
        ({"type": "boolean"}, "false", False),
        ({"type": "string", "enum": ["s", "m"], "enumNames": ["Small", "Medium"]}, "medium", "m"),
        ({"type": "string", "enum": ["2", "1"]}, "1", "1"),
        (COLOURS, "2，red", ["green", "red"]),
        (COLOURS, "a, b", ["a, b"]),
    ],
)
async def test_an_answer_gets_its_fields_type(field, text, value):
    assert await form(field).respond(answering(text)) == {"action": "accept", "content": {"it": value}}


@pytest.mark.parametrize(
    ("field", "text"),
    [
        ({"type": "integer"}, "1.5"),
        ({"type": "number"}, "nan"),
        ({"type": "boolean"}, "perhaps"),
        ({"type": "string", "maxLength": 2}, "long"),
        ({"type": "string", "enum": ["s"]}, "xl"),
        (COLOURS, "1, 2, 3"),
    ],
)
async def test_an_answer_that_never_fits_ends_the_form(field, text):
    with pytest.raises(CannotAsk):
        await form(field).respond(answering(text, rounds := []))
    assert [subject.again for subject in rounds[-1]] == [False] + [True] * (MAX_TRIES - 1)
