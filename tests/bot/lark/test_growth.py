"""No input makes the content parser, the splitter or the comparison raise, or take more than linear time."""

import json

import pytest
from hypothesis import example, given
from hypothesis import strategies as st

from bot.lark import cards, content, messages, split
from bot.lark.api import Item
from bot.lark.events import Mention
from bot.lark.verify import Address, judge
from tests.core import growth

seeded, timed = growth.seeded(200), growth.seeded(40)

MARKS = [
    *("\n", "\r", "\n\n", " ", "\t", "    ", ">", "- ", "1. ", "#", "|", "-", "|-|\n", "```", "~~~", "`", "*", "\\"),
    *("[", "]", "(", ")", "](", "[a]: ", "https://", "<p>", "</p>", "<at", "@_user_1", '"', "a", "汉", "\0"),
]
marks = st.lists(st.sampled_from(MARKS), max_size=5).map("".join)
texts = st.lists(st.sampled_from(MARKS) | st.characters(), max_size=200).map("".join)
KEYS = st.sampled_from(
    [
        *("text", "title", "content", "content_v2", "tag", "href", "image_key", "file_key", "file_name"),
        *("files", "elements", "zh_cn", "user_dsl"),
    ]
)
TAGS = st.sampled_from(["text", "md", "a", "at", "img", "media", "code_block", "emotion", "hr", "other"])
values = st.recursive(
    st.none() | st.integers() | TAGS | texts,
    lambda it: st.lists(it, max_size=3) | st.dictionaries(KEYS, it, max_size=3),
)
nodes = st.builds(lambda tag, rest: rest | {"tag": tag}, TAGS, st.dictionaries(KEYS, marks, max_size=3))
posts = st.fixed_dictionaries({"content": st.lists(st.lists(nodes, max_size=4), max_size=4)})
MENTIONS = [Mention(key="@_user_1", id="ou_x", name="X")]


def assert_linear(work, head, unit, tail):
    growth.assert_linear(work, lambda size: head + unit * (size // len(unit)) + tail, 4000)


@seeded
@given(
    st.sampled_from(["text", "post", "image", "file", "audio", "merge_forward", "other"]),
    (values | posts | st.fixed_dictionaries({"text": texts})).map(json.dumps) | texts,
)
def test_reading_content_never_raises(kind, body):
    content.read(kind, body, MENTIONS, "ou_bot")
    content.listed_files(kind, body)
    cards.read(body, MENTIONS)


@seeded
@given(texts, st.sampled_from([400, split.PART_BYTES]))
def test_splitting_never_raises(text, limit):
    split.markdown(text * 5, limit)
    split.nested_over(text, 3)
    assert "".join(split.plain(text, limit)) == text


@timed
@given(marks, marks.filter(bool), marks)
def test_reading_content_takes_linear_time(head, unit, tail):
    def read(text):
        assert content.read("text", json.dumps({"text": text}), MENTIONS)
        assert content.read("post", json.dumps({"content": [[{"tag": "text", "text": text}]]}), MENTIONS)

    assert_linear(read, head, unit, tail)


@timed
@given(marks, marks.filter(bool), marks)
@example(">" * 50, "a\n", "")
@example("[a]: b '", "a\n", "")
@example("", "|a", "\n|-|\n")
def test_splitting_takes_linear_time(head, unit, tail):
    assert_linear(lambda text: (split.markdown(text, 400), split.nested_over(text, 20)), head, unit, tail)


@seeded
@given(texts, (values | posts).map(json.dumps))
def test_comparing_a_post_never_raises(text, returned):
    sender = {"id": "cli_a", "sender_type": "app"}
    item = Item(message_id="om_2", chat_id="oc_a", msg_type="post", sender=sender, body={"content": returned})
    for sent in messages.answer(text):
        judge(item, sent, Address("cli_a", "oc_a", "", None))


def test_a_long_name_that_is_mentioned_often_does_not_multiply_the_text():
    mention = Mention(key="@_user_1", id="ou_" + "x" * 10_000, name="X" * 10_000)
    ask = content.read("text", json.dumps({"text": "@_user_1" * 1000}), [mention])
    assert max(len(ask.text), len(ask.canonical)) < 200_000


@pytest.mark.parametrize(
    ("kind", "body", "most"),
    [
        ("text", lambda size: {"text": "x" * size}, content.MAX_TEXT_CHARACTERS),
        ("post", lambda size: {"content": [[{"tag": "text", "text": "x" * size}]]}, content.MAX_TEXT_CHARACTERS),
        ("post", lambda size: {"content": [[{"tag": "hr"}] * size]}, content.MAX_NODES),
        ("post", lambda size: {"content": [[]] * size}, content.MAX_NODES),
    ],
)
def test_content_over_a_limit_is_not_read(kind, body, most):
    assert content.read(kind, json.dumps(body(most)), [])
    assert content.read(kind, json.dumps(body(most + 1)), []) is None
