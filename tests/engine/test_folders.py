"""Several people, one repository."""

from tests.journeys.steps import DONE


async def test_sessions_take_turns_on_a_folder_oldest_first_and_the_receipt_says_who_has_it(world, chat):
    second, third = (world.chat(project=chat.project) for _ in range(2))
    _, gate = await chat.begin("One.", then=[DONE])
    waiting = await third.ask("Two.", DONE)
    receipt = await third.receipt(waiting)
    await chat.ask("Three.", DONE)
    last = await second.ask("Four.", DONE)
    await second.receipt(last)
    assert "only one can at a time" in receipt.text
    assert (receipt.content["body"]["elements"][-1]["user_id"], receipt.mentions) == (chat.user, [])
    assert chat.prompts == ["One."]
    gate.set()
    await second.reaches(last, "done")
    assert chat.prompts == ["One.", "Two.", "Three.", "Four."]


async def test_worktrees_need_a_repository(world, chat):
    (chat.path / "inner").mkdir()
    chat.set(worktrees=True, path=str(chat.path / "inner"))
    await chat.hears(await chat.say("Go."), "is not the top of its repository")
