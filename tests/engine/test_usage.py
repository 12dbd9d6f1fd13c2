"""`carryon usage`, and the daily token limits. Each call of the fake model uses 1,050 tokens."""

import csv
import json

from bot.demo.model import Say
from tests.journeys.steps import BLOCKED, DONE, REPORT
from tests.support.clock import clock
from tests.support.triggers import Hook

DAY = 86400


async def usage(world, *words):
    ran = await world.cli("usage", *words, "--json")
    assert ran.returncode == 0, ran.stderr
    return json.loads(ran.stdout)


async def test_usage_is_added_up_by_person_project_and_trigger_over_a_period(own_world):
    world, chat, other = own_world, own_world.chat(), own_world.chat()
    await world.service.start()
    assert "Nothing was used" in (await world.cli("usage")).stdout
    world.lark.names[chat.user] = "=[red]A name"
    await other.done()
    await clock.advance(2 * DAY)
    continued = await chat.ask("Go.", *REPORT)
    chat.expect(DONE)
    await chat.reaches(continued, "done")
    hook = Hook(chat)
    await chat.reaches(await hook.start(DONE), "done")

    counts = {"requests": 2, "turns": 3, "input_tokens": 4000, "cached_tokens": 1600, "output_tokens": 200}
    first, second = await usage(world)
    assert first == {"person": chat.user, "name": "=[red]A name", **counts, "tokens": 4200}
    assert (second["person"], second["tokens"]) == (other.user, 1050)
    assert await usage(world, "--by", "project", "--since", "1d") == [
        {"project": chat.project.name, **counts, "tokens": 4200}
    ]
    assert [row["person"] for row in await usage(world, "--until", "1d")] == [other.user]
    (row,) = await usage(world, "--by", "trigger")
    assert (row["trigger"], row["requests"], row["tokens"]) == (hook.table["name"], 1, 1050)

    sheet = list(csv.DictReader((await world.cli("usage", "--csv")).stdout.splitlines()))
    assert (sheet[0]["name"], sheet[0]["tokens"], len(sheet)) == ("'=[red]A name", "4200", 2)
    table = (await world.cli("usage")).stdout
    assert "=[red]A name" in table and "4,200" in table and "5,250" in table


async def test_a_wrong_period_or_two_formats_are_refused(world):
    assert "is not a time" in (await world.cli("usage", "--since", "yesterday")).stderr
    assert (await world.cli("usage", "--json", "--csv")).returncode == 2


async def test_a_person_at_the_limit_is_refused_until_the_next_day(world):
    chat, other = world.chat(), world.chat()
    world.configure_chat(daily_tokens=2000)
    begun = await chat.ask("Go.", *REPORT)
    chat.expect(Say("All done."))
    await chat.hears(begun, "All done.")  # What has begun is seen through.

    refusal = await chat.hears(await chat.say("More."), "You have used your tokens for today")
    assert "3,150 / 2,000" in refusal.text and len(chat.prompts) == 2
    await other.done()
    await clock.advance(DAY)
    await chat.done()


async def test_continue_at_the_limit_keeps_the_work_until_the_limit_is_raised(world):
    chat = world.chat()
    world.configure_chat(daily_tokens=2000)
    await chat.hears(held := await chat.ask("Go.", *BLOCKED), "The agent needs:")
    await chat.say("/continue")
    await chat.hears(held, "You have used your tokens for today")
    world.configure_chat(daily_tokens=9000)
    chat.expect(Say("Deployed."))
    await chat.say("/continue")
    await chat.hears(held, "Deployed.")


async def test_a_trigger_has_a_limit_of_its_own(world):
    chat = world.chat()
    world.configure_chat(daily_tokens=1000)
    hook = Hook(chat, daily_tokens=2000)
    for _ in range(2):
        await chat.reaches(await hook.start(DONE), "done")
    await chat.done()

    await chat.hears(await hook.start(), "This trigger has used its tokens for today")
    assert ((await hook.runs())[0]["reason"], len(chat.prompts)) == ("trigger_tokens", 3)
    chat.project.scripts.clear()
    await clock.advance(DAY)
    await chat.reaches(await hook.start(DONE), "done")
