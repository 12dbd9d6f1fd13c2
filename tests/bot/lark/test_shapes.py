import json
import re

from hypothesis import given, settings
from hypothesis import strategies as st

from bot.lark import shapes, split

seeded = settings(derandomize=True, deadline=None, database=None, max_examples=300)


def made_of(*pieces):
    return st.lists(st.sampled_from(pieces) | st.characters(codec="utf-8"), max_size=300).map("".join)


@seeded
@given(made_of("\n", "\n```\n", "\n```py\n", "\n~~~~\n", '"', "\\", "汉字", "word " * 30))
def test_splitting_adds_only_fences_and_loses_no_text(text):
    def without_fences(markdown):
        return re.sub(r"```py|[`~\s]", "", markdown)

    assert without_fences("\n".join(split.markdown(text, 400))).replace("py", "") == without_fences(text).replace(
        "py", ""
    )


def test_a_code_block_that_is_cut_is_closed_and_opened_again():
    lines = [f"line {number}" for number in range(100)]
    parts = split.markdown("Before\n```python\n" + "\n".join(lines) + "\n```\nAfter", 300)
    blocks = [re.search(r"```python\n(.*)\n```", part, re.DOTALL)[1] for part in parts]
    assert len(parts) > 2
    assert "\n".join(blocks).split("\n") == lines


def test_every_part_fits_in_a_request_to_lark():
    for character in ("a", "汉", "😀", '"', "\\", "\x01", "x\n"):
        for part in shapes.answer(character * 100_000):
            assert len(json.dumps({"content": part.json}, ensure_ascii=False).encode()) < 21_000


@seeded
@given(made_of("<", "at", "AT", " ", "<at ", 'user_id="all">', "</at>", "`"))
def test_no_text_becomes_a_mention(text):
    for message in (*shapes.answer(text), shapes.note(text, code=text), shapes.card(text, "blue", [text])):
        assert not re.search(r"<at[\s>]", message.text, re.IGNORECASE)


def test_other_angle_brackets_are_left_alone():
    assert [part.text for part in shapes.answer("#include <atomic>\na < b")] == ["#include <atomic>\na < b"]
