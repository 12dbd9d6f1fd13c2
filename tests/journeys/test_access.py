"""A team is let in from the chat, with no edit of the config file."""

from bot.demo.lark.message import card_buttons
from bot.demo.model import Say, run
from tests.journeys.admins import card_about, command, direct, listed_grants
from tests.journeys.steps import BLOCKED, DONE
from tests.journeys.test_boundary import found_by, put
from tests.journeys.world import ADMIN, World


async def test_people_are_let_in_and_out_from_the_chat_and_the_sandbox_follows(own_world):
    world, lark = own_world, own_world.lark
    team, private = world.chat(group=True), world.chat()
    team.grant_to(ADMIN)
    private.grant_to(ADMIN)
    put(private.path / ".env", "private")
    lark.names["ou_guest"], lark.tenant_keys["ou_guest"] = "A guest", "another"
    await world.service.start()
    written, admin, member, team.user = world.service.config_file.read_text(), direct(world), team.user, ADMIN
    assert await found_by(team, private.path) == {"private"}

    await team.hears(await team.say(f"/grant members {team.project.name}"), "Everyone from your organisation")
    team.user = member
    assert await found_by(team, private.path) == set()

    first = await team.say("Let me in.", sender="ou_guest")
    await team.hears(first, "I have asked the admins")
    await team.hears(await team.say("/whoami", sender="ou_guest"), "no project here")
    card = await card_about(world, "A guest")
    await admin.click(card, f"Allow {team.project.name}")
    await team.hears(first, "You are in")
    await team.reaches(await team.ask("Go.", run("touch guest"), DONE, sender="ou_guest"), "done")
    assert team.read("guest") == "" and await team.audit(first) is None

    held = await team.ask("Deploy it.", *BLOCKED)
    hold = await team.hears(held, "The agent needs:")
    await team.hears(await command(team, "/revoke", member), "may no longer use")
    assert "while they have access" in await team.click(hold, "Continue")
    holds = await admin.hears(await admin.say("/holds"), "Deploy it.")
    team.expect(run("touch deployed"), Say("Deployed."))
    await admin.click(holds, *card_buttons(holds.content))
    await team.hears(held, "has taken over")
    await team.hears(held, "Deployed.")
    assert team.read("deployed") == "" and world.service.config_file.read_text() == written

    stored = [(it["kind"], it["user"], it["by"]) for it in await listed_grants(world) if it["source"] == "chat"]
    assert stored[:3] == [("members", None, ADMIN), ("user", "ou_guest", ADMIN), ("excluded", member, ADMIN)]
    assert (await world.cli("audit", "verify")).returncode == 0


async def test_stored_and_member_grants_count_on_every_host(postgres):
    async with World.on_postgres(postgres) as world:
        other, team = await world.instance("b"), world.chat(group=True, host="b")
        team.grant["members"] = True
        await world.service.start()
        await world.leader_is_chosen()  # So "a" reads the chats, and "b" runs the turns.
        await other.start()
        await team.reaches(await team.ask("Go.", DONE, sender="ou_member"), "done")

        guest = direct(world, "ou_guest")
        first = await guest.say("Let me in.")
        await direct(world).click(await card_about(world, "ou_guest"), f"Allow {team.project.name}")
        await guest.hears(first, "You are in")
        running, gate = await guest.begin("Long.", then=[DONE])
        queued = await guest.say("Next.")
        await guest.receipt(queued)
        await team.hears(await command(team, "/revoke", "ou_guest"), "still running")
        gate.set()
        assert (await guest.reaches(running, "done"))["host"] == "b"
        await guest.reaches(queued, "failed")
        await world.check_records()
