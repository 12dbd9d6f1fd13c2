import json

import pytest

from bot.lark import content
from bot.lark.events import Mention


def read(text, mentions=()):
    return content.read("text", json.dumps({"text": text}), mentions, "ou_bot")


def test_whole_mention_keys_are_replaced_and_the_bots_is_dropped():
    mentions = [Mention(key="@_user_1", id="ou_bot", name="Bot"), Mention(key="@_user_10", id="ou_x", name="X")]
    ask = read("@_user_1 ask @_user_10", mentions)
    assert (ask.text, ask.canonical) == ("ask @X", "@ou_bot ask @ou_x")


@pytest.mark.parametrize(
    ("event", "fetched", "same"),
    [
        ("one\ntwo", "<p>one</p><p>two</p>", True),
        ("see https://a.invalid/x", "see [https://a.invalid/x](https://a.invalid/x)", True),
        ("see [x](https://a.invalid)", "see [x](https://b.invalid)", False),
        ("delete a", "<p>delete A</p>", False),
    ],
)
def test_only_a_change_of_meaning_changes_the_canonical_form(event, fetched, same):
    assert (read(event).canonical == read(fetched).canonical) is same


@pytest.mark.parametrize("typed", ["<p>Fix this HTML</p>", "handlers[event](event) and [LICENSE](LICENSE)"])
def test_the_agent_gets_markup_as_it_was_typed(typed):
    assert read(typed).text == typed


def test_swapping_a_posts_image_changes_it():
    posts = [json.dumps({"content": [[{"tag": "img", "image_key": key}]]}) for key in ("img_1", "img_2")]
    assert len({content.read("post", post, []).canonical for post in posts}) == 2


@pytest.mark.parametrize(("kind", "body"), [("text", "not JSON"), ("text", '{"text": 1}'), ("post", "[" * 9999)])
def test_malformed_content_is_not_read(kind, body):
    assert content.read(kind, body, []) is None


@pytest.mark.parametrize(
    ("kind", "body", "canonical"),
    [
        ("text", {"text": "@_user_1 go", "sketch": "a"}, "@ou_bot go"),
        ("post", {"title": "T", "content": [[{"tag": "text", "text": "a"}]], "files": [{"file_key": "f"}]}, "T\na"),
        ("post", {"content": [[{"tag": "new", "text": "a", "file_key": "f"}], []]}, "[new]\nf"),
        ("post", {"content": [[{"tag": "img", "image_key": "i", "caption": "a"}]], "docs": ["d"]}, "[image]i"),
        ("audio", {"file_key": "f", "speech_to_text": "Go."}, "f"),
        ("media", {"file_key": "f", "image_key": "i", "file_name": "a.mp4"}, "f"),
        ("merge_forward", {}, "merge_forward"),
    ],
)
def test_the_canonical_form_is_the_one_that_the_first_release_stored(kind, body, canonical):
    assert content.read(kind, json.dumps(body), [Mention(key="@_user_1", id="ou_bot")]).canonical == canonical
