"""Whatever Codex ends a turn with, the chat gets a reply."""

import pytest

from bot.demo.model import Say


@pytest.mark.parametrize(
    ("steps", "answer"),
    [
        ([Say("Thinking.", "commentary")], "Thinking."),
        ([Say("No phase.", None)], "No phase."),
        ([Say("")], "The agent finished without writing an answer."),
    ],
)
async def test_a_turn_without_a_final_answer_still_gets_a_reply(regular, steps, answer):
    request = await regular.ask("Go.", *steps)
    await regular.reaches(request, "done")
    assert regular.answers(request) == [answer]
