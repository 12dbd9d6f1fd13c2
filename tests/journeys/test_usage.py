"""The tokens that the real agents report are added up, and count against the daily limit."""

import csv
import json

from tests.journeys.steps import DONE
from tests.journeys.world import World
from tests.support.triggers import Hook


async def test_both_agents_tokens_are_added_up_and_limited_on_postgres(postgres):
    async with World.on_postgres(postgres) as world:
        codex, claude = world.chat(), world.chat(agent="claude")
        world.configure_chat(daily_tokens=1000)
        hook = Hook(codex, daily_tokens=1000)
        await world.service.start()
        await codex.reaches(await hook.start(DONE), "done")
        await codex.hears(await hook.start(), "This trigger has used its tokens for today")
        codex.project.scripts.clear()
        for chat in (codex, claude):
            await chat.done()
            await chat.hears(await chat.say("More."), "1,050 / 1,000")

        async def usage(by):
            rows = json.loads((await world.cli("usage", "--by", by, "--since", "1h", "--json")).stdout)
            return [(row[by], row["requests"], row["turns"], row["tokens"]) for row in rows]

        assert await usage("person") == [(codex.user, 4, 2, 2100), (claude.user, 2, 1, 1050)]
        as_csv = (await world.cli("usage", "--by", "project", "--csv")).stdout.splitlines()
        tokens = {row["project"]: row["tokens"] for row in csv.DictReader(as_csv)}
        assert tokens == {codex.project.name: "2100", claude.project.name: "1050"}
        assert "3,150" in (await world.cli("usage")).stdout
        assert await usage("trigger") == [(hook.table["name"], 2, 1, 1050)]
