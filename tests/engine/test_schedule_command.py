"""/schedule, its card, and the agent's proposal."""

import re

import pytest

from bot.demo.lark.message import card_buttons
from core.schedules import proposals
from tests.journeys.steps import DONE, REPORT
from tests.journeys.world import ADMIN
from tests.support.clock import clock
from tests.support.in_process import InProcessWorld
from tests.support.schedules import NIGHTLY, PROMPT, Job, propose
from tests.waiting import until

ASKS = "Save this schedule?"


@pytest.fixture(scope="module")
async def module_world(hosted):
    """A saved schedule would go on running in the world that all modules share."""
    async with InProcessWorld.create() as world:
        await world.service.start()
        yield world
        await world.check_records()


@pytest.fixture
def world(module_world):
    return module_world


async def answer(chat, text, /, **how):
    message = await chat.say(text, **how)
    return (await until(lambda: chat.replies(message)))[0]


async def test_the_card_shows_three_times_and_only_its_owner_saves_it_once(world):
    chat = world.chat(group=True)
    chat.grant_to(chat.user, "ou_colleague")
    card = await answer(chat, "/schedule add 30 9 * * 1 asia/shanghai Tell <at id=all></at>\nthe NEWS.\u202e")
    assert len(set(re.findall(r"Mon \d{4}-\d\d-\d\d 09:30", card.text))) == 3 and "Asia/Shanghai" in card.text
    assert "\nthe NEWS.\\u202e" in card.text and card.mentions == []
    assert "no schedule" in (await answer(chat, "/schedule")).text
    for other in ("ou_colleague", ADMIN):
        assert "Only" in await chat.click(card, "Save", sender=other)
    assert "Only" in await chat.click(card, "Cancel", sender="ou_colleague")
    job = await Job.saved_on(chat, card)
    assert not card_buttons(card.content)
    assert "out of date" in await chat.click(card, "Save", version=0)  # A phone may still show the buttons.
    assert (await answer(chat, "/schedule list", sender="ou_colleague")).text.count(f"{job.name} · ") == 1


@pytest.mark.parametrize("how", ["cancelled", "expired", "revoked"])
async def test_a_card_that_may_no_longer_be_saved_saves_nothing(world, chat, how):
    card = await answer(chat, f"/schedule {NIGHTLY}")
    if how == "expired":
        await clock.advance(25 * 3600)
    if how == "revoked":
        world.settings["grants"].append({"project": world.chat().project.name, "users": [chat.user]})
        chat.revoke()
    await chat.click(card, "Cancel" if how == "cancelled" else "Save")
    assert "no schedule" in (await answer(chat, "/schedule")).text
    await until(lambda: how == "revoked" or "was not saved" in card.text)


@pytest.mark.parametrize(
    ("words", "said"),
    [
        ("every day at nine", "did not understand"),
        ("add", "did not understand"),
        ("remove", "did not understand"),
        ("add 0 3 * * UTC Go.", "five fields"),
        ("add 0 25 * * * UTC Go.", "not an hour"),
        ("add 0 3 30 2 * UTC Go.", "never comes"),
        ("add * * * * * UTC Go.", "5 minutes apart"),
        ("add 0 3 * * * Go on.", "time zone must follow"),
        ("add 0 3 * * * UTC", "task is missing"),
        ("add 0 3 * * * UTC /goal", "task is missing"),
        pytest.param("add 0 3 * * * UTC " + "x" * 4001, "4000 characters", id="too long"),
        ("remove 99999999999999999999999", "no such schedule"),
        ("resume nightly", "no such schedule"),
    ],
)
async def test_a_wrong_command_says_what_is_wrong(chat, words, said):
    assert said in (await answer(chat, f"/schedule {words}")).text


async def test_the_chinese_names_quotes_and_a_goal_are_understood(chat):
    job = await Job.saved_on(chat, await answer(chat, f"/定时 添加 “0 3 * * *” UTC /goal {'好' * 4000}"))
    assert "a goal" in (await answer(chat, "/定时 列表")).text
    for word, said in (("暂停", "is paused"), ("恢复", "goes on"), ("删除", "is removed")):
        assert said in (await answer(chat, f"/定时 {word} {job.name[1:]}")).text


async def test_the_owner_or_an_admin_removes_one_but_none_of_the_config(world):
    chat, elsewhere = world.chat(group=True), world.chat()
    chat.grant_to(chat.user, "ou_colleague")
    fixed, first, second = Job.in_config(chat), await Job.in_chat(chat), await Job.in_chat(chat)
    await until(lambda: fixed.stored("id"))
    listed = (await answer(chat, "/schedule")).text
    assert listed.count(PROMPT) == 3 and re.search(f"{fixed.name} .* from the config", listed)
    assert "only its owner" in (await answer(chat, f"/schedule remove {first.name}", sender="ou_colleague")).text
    assert "no such" in (await answer(elsewhere, f"/schedule remove {first.name}")).text
    assert "is removed" in (await answer(chat, f"/schedule remove {first.name}")).text
    assert "is removed" in (await answer(chat, f"/schedule remove {second.name}", sender=ADMIN)).text
    assert "only be removed there" in (await answer(chat, f"/schedule remove {fixed.name}")).text
    assert (await answer(chat, "/schedule")).text.count(PROMPT) == 1


async def test_the_list_shows_a_task_only_to_those_who_may_use_its_project(world):
    chat, other = world.chat(group=True), world.chat(group=True)
    other.grant["chats"].append(chat.id)
    world.service.save()
    await Job.in_chat(chat)
    assert PROMPT not in (await answer(chat, "/schedule", sender=other.user)).text
    direct = await answer(chat, "/schedule", chat="oc_own_direct", group=False, mention_bot=False)
    assert f"in the chat {chat.id}" in direct.text


async def test_a_person_may_have_twenty(chat):
    waiting = await answer(chat, f"/schedule {NIGHTLY}")
    jobs = [await Job.in_chat(chat, f"0 3 29 2 * UTC {PROMPT}") for _ in range(proposals.MAX_PER_PERSON)]
    assert "too many" in await chat.click(waiting, "Save")
    assert "already have 20" in (await answer(chat, f"/schedule {NIGHTLY}")).text
    await chat.reaches(await chat.ask("Nightly.", propose(), DONE), "done")
    assert "has 20 schedules" in chat.model_calls[-1].outputs[-1]
    await chat.hears(listing := await chat.say("/schedule"), "To change one")
    assert sum(it.text.count(PROMPT) for it in chat.replies(listing)) == 20
    await answer(chat, f"/schedule remove {jobs[0].name}")
    await Job.saved_on(chat, waiting)


async def test_the_agents_proposal_holds_no_work_and_needs_the_owners_click(chat):
    request = await chat.ask("Do it nightly.", propose(), *REPORT)
    chat.expect(DONE)
    await chat.reaches(request, "done")
    card = await chat.hears(request, ASKS)
    assert "no schedule" in (await answer(chat, "/schedule")).text and len(chat.prompts) == 2
    job = await Job.saved_on(chat, card)
    assert (job.stored("owner"), job.stored("project"), job.stored("state")) == (chat.user, chat.project.name, "active")


async def test_the_agent_is_told_what_is_wrong_and_cannot_flood_the_chat(chat):
    wrong = [propose(cron="0 3 * *"), propose(timezone="Beijing"), propose(prompt=" "), propose(owner="ou_other")]
    right = [propose(cron=f"0 {hour} * * *") for hour in (1, 1, 2, 3, 4, 5, 6)]
    await chat.reaches(request := await chat.ask("Nightly.", *wrong, *right, DONE), "done")
    said = ["five fields", "time zone", "prompt", "owner", *["Proposed on a card"] * 6, "only 5"]
    assert all(words in output for words, output in zip(said, chat.model_calls[-1].outputs, strict=True))
    assert sum(ASKS in it.text for it in chat.replies(request)) == 5
