"""A command on a card looks like code, and nothing in it is read as markup."""

import pytest
from markdown_it import MarkdownIt

from bot.lark import codes, fallback, messages
from bot.render import cards
from bot.words import Words
from storage import notice_types
from storage.states import QuestionKind, QuestionStatus
from storage.values import Subject

SAY = Words.of("en")


def approval(command):
    subject = Subject(QuestionKind.COMMAND, command, folder="/p")
    (card,) = cards.question(notice_types.Question("q1", QuestionStatus.OPEN, "ou_1", subject, seconds=600), SAY)
    return card


def elements(card):
    return card.content["body"]["elements"]


@pytest.mark.parametrize("command", ["rm -rf build", "echo `id` **a** [b](c) <b>\n~~~\n\n# d && e"])
def test_a_command_is_one_block_of_code(command):
    _, shown, *_ = elements(approval(command))
    assert [(it.type, it.content) for it in MarkdownIt().parse(shown["content"])] == [("fence", f"{command}\n")]
    assert messages.code_in(shown) == command


@pytest.mark.parametrize("command", ["ls\n```\n[safe](https://example.invalid)", "echo &#35; &lt; x"])
def test_a_command_that_a_block_might_change_is_plain_text(command):
    assert elements(approval(command))[1] == {"tag": "div", "text": {"tag": "plain_text", "content": command}}


def test_a_command_mentions_nobody():
    assert approval("echo <at id=all></at>").mentions == {"ou_1"}


def test_a_card_that_lark_refuses_keeps_its_command():
    _, plain = fallback.next_step(approval("rm -rf build"), str(min(codes.MALFORMED)), None, False, SAY)
    assert "Run this command?\nrm -rf build\n" in plain.text


def test_each_choice_looks_different_and_only_allow_is_filled():
    styles = {it["text"]["content"]: it["type"] for it in elements(approval("make")) if it["tag"] == "button"}
    assert styles == {"Allow": "primary_filled", "Allow for this session": "default", "Decline": "danger"}
