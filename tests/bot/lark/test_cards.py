import json

import pytest

from bot.lark import cards
from bot.lark.events import Mention


def plain(words):
    return {"tag": "plain_text", "content": words}


def read(card):
    return cards.read(json.dumps(card), [Mention(key="@_user_1", id="ou_a", name="Ann")])


@pytest.mark.parametrize(
    ("element", "words"),
    [
        ({"tag": "div", "fields": [{"is_short": True, "text": plain("Host: a")}], "margin": "0 8px"}, "Host: a"),
        ({"tag": "markdown", "content": "[Log]($l)", "href": {"l": {"url": "https://a"}}}, "[Log]($l)\nhttps://a"),
        (
            {
                "tag": "button",
                "text": plain("Go"),
                "multi_url": {"url": "", "pc_url": "https://a", "ios_url": "https://a"},
            },
            "[Go](https://a)",
        ),
        ({"tag": "button", "text": plain("Ack"), "type": "primary", "value": {"token": "unseen"}}, "Ack"),
        ({"tag": "column_set", "flex_mode": "none", "columns": [{"tag": "column", "elements": [plain("In")]}]}, "In"),
        ({"tag": "collapsible_panel", "header": {"title": plain("Trace")}, "elements": [plain("At")]}, "Trace\nAt"),
        (
            {"tag": "table", "columns": [{"name": "ms"}], "rows": [{"ms": 950}]},
            'columns: [{"name": "ms"}]\nrows: [{"ms": 950}]',
        ),
        ({"tag": "chart", "chart_spec": {"type": "pie"}}, 'chart_spec: {"type": "pie"}'),
        ({"tag": "checker", "checked": True, "text": plain("Tested")}, "[x]\nTested"),
        ({"tag": "input", "name": "i", "default_value": "main"}, "default_value: main"),
        ({"tag": "div", "severity": "critical"}, "severity: critical"),
    ],
)
def test_what_an_element_shows_is_read_without_its_layout(element, words):
    card = {"schema": "2.0", "config": {"width_mode": "fill"}, "body": {"elements": [element]}}
    assert read(card) == cards.Card(words)


def test_the_header_comes_first_in_any_language():
    card = {"i18n_elements": {"zh_cn": [plain("正文")]}, "i18n_header": {"zh_cn": {"title": plain("告警")}}}
    assert read(card) == cards.Card("告警\n正文")


def test_a_summary_is_read_by_rows():
    row = [{"tag": "at", "user_id": "@_user_1", "user_name": ""}, {"tag": "a", "text": "log", "href": "https://a"}]
    summary = {"title": "Down", "elements": [row, [{"tag": "select_static", "options": ["1 h", "1 d"]}]]}
    assert read(summary) == cards.Card("Down\n@Ann [log](https://a)\n1 h 1 d", whole=False)


def test_the_placeholder_of_a_new_card_is_not_its_content():
    row = [{"tag": "img", "image_key": "img_1"}, {"tag": "text", "text": "请升级至最新版本客户端，以查看内容"}]
    summary = {"title": None, "elements": [row]}
    assert read(summary) == read({"elements": row[1:]}) == cards.Card("", whole=False)
    assert read(summary | {"user_dsl": json.dumps({"body": {"elements": [plain("Real")]}})}) == cards.Card("Real")


@pytest.mark.parametrize("encoded", ["", "[]", "[" * 9999, '{"type": "card", "data": {"card_id": "7"}}'])
def test_what_is_no_card_is_not_read(encoded):
    assert cards.read(encoded, []) is None
