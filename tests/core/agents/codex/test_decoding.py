import json
from unittest import mock

import pytest
from hypothesis import given
from hypothesis import strategies as st

from core.agents.codex import decoding
from tests.core.growth import assert_linear, seeded

VALUES = st.recursive(st.text() | st.integers(), lambda inner: st.lists(inner) | st.dictionaries(st.text(), inner))


def encoded(value):
    return json.dumps(value, ensure_ascii=False, separators=(",", ":")).encode()


@seeded(200)
@given(VALUES)
def test_a_message_without_long_strings_is_unchanged(value):
    with mock.patch.object(decoding, "LARGE_MESSAGE_BYTES", 0):
        assert decoding.parse(encoded(value)) == value


@pytest.mark.parametrize("unit", ["x", "汉", 'a"\\', "\x01😀", "line\n"], ids=ascii)
async def test_a_file_is_cut_between_characters_and_the_rest_is_kept(unit):
    text = unit * 400_000
    found = await decoding.decode(encoded({"diff": text, "text": text, "status": "completed"}))
    kept, _, note = found["diff"].partition("… (")
    assert text.startswith(kept) and len(encoded(kept)) < 2 * decoding.MAX_FILE_BYTES
    assert note == f"{len(encoded(text)) - len(encoded(kept))} more bytes)"
    assert (found["text"], found["status"]) == (text, "completed")


def test_any_other_string_is_cut_past_its_limit():
    (text,) = decoding.parse(encoded(["x" * 2 * decoding.MAX_STRING_BYTES]))
    assert text.endswith(" more bytes)") and len(text) < 1.1 * decoding.MAX_STRING_BYTES


def test_a_string_that_never_ends_is_an_error():
    with pytest.raises(ValueError, match="Unterminated"):
        decoding.parse(b'{"diff":"' + b"x" * 1_000_000 + b"\\")


@pytest.mark.parametrize("unit", ["x", "\\", '","'])
def test_it_takes_linear_time(unit):
    assert_linear(decoding.parse, lambda size: b'["' + unit.encode() * size + b'"]', decoding.LARGE_MESSAGE_BYTES)
