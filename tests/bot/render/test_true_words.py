"""A message does not claim more, or less, than the bot knows."""

from dataclasses import replace

import pytest

from bot.demo.lark.message import card_buttons
from bot.render import cards, lists, work
from bot.render.phrases import MAX_LINES
from bot.words import Words
from storage import notice_types
from storage.states import QuestionKind, QuestionStatus, Reason, Release
from storage.values import Report, Subject

SAY = Words.of("en")
HELD = notice_types.Work("hold", Report("Docs.", True, "A key."), "ou_1", reason=Reason.BLOCKED, release=Release.PERSON)


def test_open_work_says_what_is_still_to_do():
    assert "The agent needs: A key.\nStill to do: Docs." in work.work(HELD, "om_1", SAY).text


@pytest.mark.parametrize(
    ("change", "words"),
    [
        ({"stage": "continued", "reason": None, "release": None}, "Continued with: Docs."),
        ({"stage": "handed_over", "reason": None, "release": None}, "Continued with: Docs."),
        ({"reason": Reason.SUPERSEDED, "release": Release.CLOSED}, "What was left then: Docs."),
        ({"reason": Reason.WITHDRAWN}, "What was left then: Docs."),
    ],
)
def test_work_that_is_over_asks_for_nothing(change, words):
    text = work.work(replace(HELD, **change), "om_1", SAY).text
    assert words in text and "Still to do" not in text and "A key." not in text


@pytest.mark.parametrize(
    ("count", "summary_cut", "remarks"),
    [
        (MAX_LINES, False, []),
        (45, False, ["The list is cut: it shows 30 of 45 entries. Ask the agent for the rest."]),
        (45, True, ["The list is cut: it shows 30 of more than 44 entries. Ask the agent for the rest."]),
    ],
)
def test_a_diff_says_when_its_list_is_cut_and_that_new_files_are_only_named(count, summary_cut, remarks):
    changes = notice_types.Changes("".join(f"?? {it}.txt\n" for it in range(count)), "", False, summary_cut)
    (note,) = lists.diff(notice_types.Diff(changes), SAY)
    assert note.text.splitlines()[1 + MAX_LINES :] == [*remarks, SAY("diff.new_files")]


def test_a_checkbox_of_a_form_is_asked_as_yes_or_no():
    subject = Subject(QuestionKind.INPUT, "Urgent?", options=(("true", ""), ("false", "")), server="tickets")
    (card,) = cards.question(notice_types.Question("q1", QuestionStatus.OPEN, "ou_1", subject), Words.of("zh"))
    assert {label: value["pick"] for label, value in card_buttons(card.content).items()} == {"是": 1, "否": 2}
