import itertools
import json
import re

from hypothesis import given, settings
from hypothesis import strategies as st

from bot.lark import messages, split

seeded = settings(derandomize=True, deadline=None, database=None, max_examples=200)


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


@seeded
@given(made_of("\n", "\r\n", "\n\n", '"', "汉字", "word " * 30))
def test_plain_parts_join_up_to_the_text(text):
    parts = split.plain(text, 400)
    assert "".join(parts) == text
    assert all(split.weight(part) <= 400 for part in parts)


BLOCKS = [
    lambda n: "A paragraph\n" * n,
    lambda n: "```py\n" + "code\n\n" * n + "```\n",
    lambda n: "| a | b |\n|---|---|\n" + "| 1 | 2 |\n" * n,
]


@seeded
@given(st.lists(st.tuples(st.sampled_from(BLOCKS), st.integers(1, 20)), min_size=1, max_size=12))
def test_a_block_that_fits_is_never_cut(made):
    blocks = [make(lines) + "\n" for make, lines in made]
    parts = split.markdown("".join(blocks), 400)
    assert "".join(parts) == "".join(blocks)
    assert set(itertools.accumulate(map(len, parts))) <= set(itertools.accumulate(map(len, blocks)))


def test_a_table_that_is_cut_has_its_head_in_every_part():
    head, rows = "| n | square |\n|---|---|\n", [f"| {n} | {n * n} |\n" for n in range(100)]
    parts = split.markdown(head + "".join(rows), 300)
    assert len(parts) > 2 and all(part.startswith(head) for part in parts)
    assert "".join(part.removeprefix(head) for part in parts) == "".join(rows)


def test_a_code_block_that_is_cut_is_closed_and_opened_again():
    lines = [f"line {number}" for number in range(100)]
    parts = split.markdown("Before\n```python\n" + "\n".join(lines) + "\n```\nAfter", 300)
    blocks = [re.search(r"```python\n(.*)\n```", part, re.DOTALL)[1] for part in parts if "line" in part]
    assert len(parts) > 2
    assert "\n".join(blocks).split("\n") == lines


def test_every_part_fits_in_a_request_to_lark():
    for character in ("a", "汉", "😀", '"', "\\", "\x01", "x\n"):
        parts = messages.answer(character * (30_000 // len(character.encode())))
        assert len(parts) > 1
        for part in parts:
            assert len(json.dumps({"content": part.json}, ensure_ascii=False).encode()) < 21_000


@seeded
@given(made_of("<", "at", "AT", " ", "<at ", 'user_id="all">', "</at>", "`"))
def test_no_text_becomes_a_mention(text):
    card = messages.card(text, "blue", [text], [messages.Button(text, {})])
    for message in (*messages.answer(text), messages.note(text, code=text), messages.plain(text, text), card):
        assert not re.search(r"<at[\s>]", message.text, re.IGNORECASE)


def test_other_angle_brackets_are_left_alone():
    assert [part.text for part in messages.answer("#include <atomic>\na < b")] == ["#include <atomic>\na < b"]
