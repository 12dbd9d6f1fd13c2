"""Whatever Codex ends a turn with, the chat gets a reply."""

import pytest

from bot.demo.model import Say, run
from tests.waiting import until


@pytest.mark.parametrize(
    ("steps", "answer"),
    [
        ([Say("Thinking.", "commentary")], "Thinking."),
        ([Say("No phase.", None)], "No phase."),
        (
            [Say("")],
            "The agent finished without writing an answer. Ask it what it did, or send /diff to see the changes.",
        ),
    ],
)
async def test_a_turn_without_a_final_answer_still_gets_a_reply(regular, steps, answer):
    request = await regular.ask("Go.", *steps)
    await regular.reaches(request, "done")
    assert regular.answers(request) == [answer]


async def test_an_answer_as_the_model_is_told_to_write_it_reads_well(regular):
    folder, cite = regular.path, "\ue200cite\ue202turn0search2\ue201"
    text = f"**Fixed** [app.py]({folder}/src/app.py:12). {cite}\n\n![Before and after]({folder}/shot.png)"
    request = await regular.ask("Go.", run(r"printf '\211PNG' > shot.png"), Say(text))
    assert (await regular.reaches(request, "done"))["replies"][0]["verdict"] == "exact"
    (image,) = await until(lambda: [reply for reply in regular.replies(request) if reply.msg_type == "image"])
    assert regular.answers(request) == ["**Fixed** `src/app.py:12`.\n\nBefore and after (`shot.png`)"]
    assert regular.lark.resources[image.content["image_key"]][1] == b"\x89PNG"
