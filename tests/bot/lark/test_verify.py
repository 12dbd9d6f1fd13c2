import json

import pytest

from bot.lark import messages
from bot.lark.api import Item
from bot.lark.verify import Address, judge


def verdict(sent, content, mentions=None):
    sender = {"id": "cli_a", "sender_type": "app"}
    body = {"content": json.dumps(content)}
    item = Item(
        message_id="om_2",
        chat_id="oc_a",
        parent_id="om_1",
        msg_type=sent.msg_type,
        sender=sender,
        body=body,
        mentions=mentions,
    )
    return judge(item, sent, Address("cli_a", "oc_a", "", "om_1"))[0]


def text(words):
    return {"tag": "text", "text": words}


def link(words, href):
    return {"tag": "a", "text": words, "href": href}


@pytest.mark.parametrize(
    ("markdown", "row", "expected"),
    [
        ("It is **-5**.", [text("It is "), text("-5"), text(".")], "equivalent"),
        ("It is **-5**.", [text("It is "), text("5"), text(".")], "different"),
        ("First.\n\nSecond.", [text("First.")], "different"),
        ("[Docs](https://a.invalid/x)", [link("Docs", "https://a.invalid/x")], "equivalent"),
        ("[Docs](https://a.invalid/x)", [link("Docs", "https://b.invalid/x")], "different"),
        ("[文档](https://a.invalid/文档)", [link("文档", "https://a.invalid/%E6%96%87%E6%A1%A3")], "equivalent"),
        ("Only words.", [text("Only words."), {"tag": "img", "image_key": "img_1"}], "different"),
    ],
)
def test_larks_expansion_of_markdown_is_graded(markdown, row, expected):
    assert verdict(messages.answer(markdown)[0], {"title": "", "content": [row]}) == expected


def test_a_card_is_compared_by_what_it_shows():
    card = messages.card("Held", "orange", ["Why."])
    assert verdict(card, card.content) == "exact"
    assert verdict(card, card.content | {"config": {}}) == "equivalent"
    assert verdict(card, card.content | {"body": {}}) == "different"


@pytest.mark.parametrize(
    ("tag", "listed", "expected"),
    [
        ("<at id=7012 mention_key=@_user_1></at>", ["7012"], "equivalent"),
        ("@_user_1", ["ou_a"], "equivalent"),
        ("<at id=all></at>", [], "different"),
        ("", [], "different"),
        ("<at id=7012></at>", ["ou_other"], "different"),
        ("<at id=7012></at>", ["7012", "7013"], "different"),
    ],
)
def test_a_cards_mention_may_be_respelled_but_not_lost_or_widened(tag, listed, expected):
    card = messages.card("Held", "orange", ["Why."], calling="ou_a")
    mentions = [{"key": "@_user_1", "id": it} for it in listed]
    assert verdict(card, json.loads(card.json.replace("<at id=ou_a></at>", tag)), mentions=mentions) == expected


def test_content_in_an_unknown_form_is_unreadable():
    assert verdict(messages.note("Hello."), {"text": "Hello."}) == "unreadable"
