"""Who is let in: members of a group, strangers whom an admin allows, and grants that are made in the chat."""

import re
import time
from pathlib import Path

import pytest

from bot.demo.lark.message import card_buttons
from bot.demo.model import escalated
from config.live import LiveConfig
from core.access import rule, strangers
from storage.integrity import verification
from tests.engine.clicks import all_is_read_back
from tests.journeys.admins import card_about, cards_for, command, direct, listed_grants
from tests.journeys.steps import BLOCKED, DONE, REPORT, limit
from tests.journeys.world import ADMIN
from tests.support.clock import clock
from tests.waiting import until

GUEST, OTHER, DEPUTY = "ou_guest", "ou_other", "ou_deputy"
REFUSED = "don't have access"


@pytest.fixture
async def world(own_world):
    """Each test has its own, since stored grants and the limits on cards outlast a test."""
    own_world.settings["admins"] = [ADMIN, DEPUTY]
    await own_world.service.start()
    yield own_world
    await own_world.check_records()


@pytest.fixture
def team(world):
    return world.chat(group=True)


def open_to_members(group):
    del group.grant["users"]
    group.grant["members"] = True
    group.world.service.save()


async def works(chat, sender, **how):
    await chat.reaches(await chat.ask("Go.", DONE, sender=sender, **how), "done")


async def is_refused(chat, sender, /, **how):
    """A refusal is told only once an hour, so this looks at the record."""
    message = await chat.say("Go.", sender=sender, **how)
    await until(lambda: chat.world.rows("SELECT 1 FROM inbox WHERE key = ? AND consumed_at > 0", message.id))
    assert chat.world.rows("SELECT 1 FROM records WHERE kind = 'refused' AND facts LIKE ?", f"%{message.id}%")
    return message


async def admin_says(chat, text, words):
    return await chat.hears(await chat.say(text, sender=ADMIN), words)


def test_only_the_rule_reads_the_grants():
    root, reads = Path(rule.__file__).parents[2], r"settings\)?\.(granted\w*|homes|used_in|visible_from|grants)\b"
    sources = (path for package in ("bot", "core", "storage") for path in (root / package).rglob("*.py"))
    readers = {str(path.relative_to(root)) for path in sources if re.search(reads, path.read_text())}
    # Setting up and checking a config lets nobody in.
    assert {path for path in readers if not path.startswith("bot/setup/")} == {"core/access/rule.py"}


# Members


async def test_members_are_let_in_in_their_group_only_and_have_no_limit_for_strangers(team):
    open_to_members(team)
    for _ in range(11):
        await team.hears(await team.say("/queue", sender=GUEST), "Nothing")
    await works(team, GUEST)
    await is_refused(team, GUEST, chat="oc_elsewhere")
    await is_refused(direct(team.world, GUEST), GUEST)


@pytest.mark.parametrize("tenant", ["another", None])
async def test_a_person_of_another_or_an_unknown_tenant_must_be_named(world, team, tenant):
    open_to_members(team)
    world.lark.tenant_keys[GUEST] = tenant
    await is_refused(team, GUEST)
    card = await card_about(world, GUEST)
    assert "not show this person as being in your organisation" in card.text
    await direct(world).click(card, f"Allow {team.project.name}")
    await works(team, GUEST)


async def test_another_bot_is_no_member(world, team):
    open_to_members(team)
    message = await team.say("Go.", sender="ou_robot", sender_type="bot")
    await team.settle()
    assert (team.replies(message), team.prompts, cards_for(world)) == ([], [], [])


async def test_catching_up_tells_members_from_outsiders_after_a_restart(world, team):
    open_to_members(team)
    await works(team, team.user)
    await world.service.stop()
    world.lark.tenant_keys[OTHER] = "another"
    outsiders = await team.say("Go.", sender=OTHER, notify=False)
    members = await team.ask("Go.", DONE, sender=GUEST, notify=False)
    await world.service.start()
    await team.reaches(members, "done")
    await team.hears(outsiders, REFUSED)


async def test_a_member_approves_their_own_command_and_their_work_is_continued(team):
    open_to_members(team)
    team.lark.tenant_keys[OTHER] = "another"
    request = await team.ask("Go.", escalated("true"), *REPORT, sender=GUEST)
    team.expect(DONE)
    card = await team.hears(request, "Run this command?")
    assert "Only the person" in await team.click(card, "Allow", sender=OTHER)
    assert "Sent to the agent" in await team.click(card, "Allow", sender=GUEST)
    assert len((await team.reaches(request, "done"))["turns"]) == 2


async def test_a_click_counts_as_a_members_only_if_it_is_from_the_own_tenant(team):
    open_to_members(team)
    team.lark.tenant_keys[OTHER] = "another"
    request = await team.ask("Go.", limit(time.time() + 3600))
    card = await until(lambda: next((it for it in team.replies(request) if "Retry now" in it.text), None))
    team.expect(DONE)
    assert "Only the person" in await team.click(card, "Retry now", sender=OTHER)
    assert await team.click(card, "Retry now", sender=GUEST) == "On it."
    await team.reaches(request, "done")


# Strangers


async def test_each_admin_gets_one_card_and_all_close_when_one_allows(world, team):
    spare, world.lark.names[GUEST] = world.chat(), "<at id=all></at> A guest"
    first = await team.say("Delete it all.", sender=GUEST)
    await team.hears(first, "I have asked the admins")
    await is_refused(team, GUEST)
    await is_refused(team, GUEST, chat="oc_elsewhere")
    cards = [await card_about(world, GUEST, admin) for admin in (ADMIN, DEPUTY)]
    allow = f"Allow {team.project.name}"
    assert [*card_buttons(cards[0].content)] == [allow, f"Allow {spare.project.name}", "Decline"]
    assert "A guest" in cards[0].text and not cards[0].mentions and "organisation" not in cards[0].text

    world.lark.quirks.click_response_seconds = 0.6  # Lark undoes an update that comes before the response.
    assert "Done" in await direct(world).click(cards[0], allow)
    assert not card_buttons(cards[0].content)
    await team.hears(first, "You are in")
    await until(lambda: all(f"{ADMIN} let them use" in card.text for card in cards))
    assert "already" in await direct(world, DEPUTY).click(cards[1], "Decline", version=0)

    await world.lark.redeliver(first.id)
    await works(team, GUEST)
    await is_refused(team, GUEST, chat="oc_elsewhere")
    assert (team.asked, cards_for(world)[:1], await team.audit(first)) == (["Go."], cards[:1], None)
    await until(lambda: not world.rows("SELECT 1 FROM replies WHERE due_at IS NOT NULL"))
    verdicts = "SELECT verdict FROM replies JOIN notices ON notices.id = notice_id WHERE kind = 'access_card'"
    assert set(world.rows(verdicts)) == {("exact",)}


async def test_a_refused_person_is_told_and_causes_no_card_for_a_week(world, team):
    first = await is_refused(team, GUEST)
    await direct(world).click(await card_about(world, GUEST), "Decline")
    await team.hears(first, "not to let you in")
    await clock.advance(2 * 3600)
    again = await team.hears(await team.say("Please.", sender=GUEST), "an admin can send me this")
    assert len(cards_for(world)) == 1
    await admin_says(direct(world), again.text.splitlines()[-1], "may now use")
    await works(team, GUEST)


async def test_a_card_that_nobody_decides_is_replaced_after_a_week(world, team):
    await is_refused(team, GUEST)
    old = await card_about(world, GUEST)
    world.rows("UPDATE access_requests SET asked_at = asked_at - ?", strangers.WEEK_SECONDS)
    await team.hears(await is_refused(team, GUEST), "I have asked the admins")
    await until(lambda: "Nobody decided" in old.text and len(cards_for(world)) == 2)


async def test_only_a_present_admins_click_counts_and_only_for_a_present_project(world, team):
    gone = world.chat()
    await is_refused(team, GUEST)
    card, allow = await card_about(world, GUEST, DEPUTY), f"Allow {team.project.name}"
    world.settings["admins"].remove(DEPUTY)
    world.settings["grants"].remove(gone.grant)
    del world.settings["projects"][gone.project.name]
    world.service.save()
    for person in (DEPUTY, GUEST, team.user):
        assert "admin" in await team.click(card, allow, sender=person)
    assert "no longer has" in await direct(world).click(await card_about(world, GUEST), f"Allow {gone.project.name}")
    await is_refused(team, GUEST)


async def test_the_cards_are_bounded_however_many_strangers_write(world, team):
    for hour in range(3):
        for number in range(12):
            last = await is_refused(team, f"ou_{hour}_{number}")
        await team.hears(last, "an admin can send me this")
        await all_is_read_back(team)
        assert len(cards_for(world)) == min((hour + 1) * strangers.MAX_IN_AN_HOUR, strangers.MAX_OPEN)
        await clock.advance(3601)


async def test_a_message_from_before_the_grant_that_arrives_after_it_is_only_offered(world, team):
    world.lark.advance(-60)
    early = await team.say("Delete it all.", sender=GUEST, notify=False)
    world.lark.advance(60)
    await admin_says(team, f"/grant {GUEST}", "may now use")
    await world.lark.redeliver(early.id)
    await team.hears(early, "This reached me late")
    assert team.prompts == []


async def test_whoami_answers_a_stranger_within_their_limit_and_asks_no_admin(world, team):
    sent = [await team.say("/whoami", sender=GUEST) for _ in range(12)]
    answer = await team.hears(sent[9], "You may use no project here")
    assert GUEST in answer.text and team.id in answer.text and team.project.name not in answer.text
    await team.hears(await team.say("/whoami"), f"Here you may use: {team.project.name}")
    await admin_says(team, "/我是谁", "You are an admin")
    assert (team.replies(sent[10]), cards_for(world)) == ([], [])


# /grant and /revoke


async def test_a_grant_by_mention_reads_no_name_and_closes_the_card(world, team):
    secret = world.chat()
    world.lark.names[GUEST] = f"{OTHER} {secret.project.name}"
    first = await is_refused(team, GUEST)
    card = await card_about(world, GUEST)
    await team.hears(await command(team, "/grant", GUEST), "which project")
    await team.hears(await command(team, "/grant", GUEST, team.project.name.upper()), "may now use")
    await team.hears(first, "You are in")
    await until(lambda: not card_buttons(card.content))
    await team.hears(await command(team, "/grant", GUEST, team.project.name), "already has")
    await works(team, GUEST)
    (stored,) = [it for it in await listed_grants(world) if it["source"] == "chat"]
    assert [stored[key] for key in ("user", "project", "chats", "by")] == [GUEST, team.project.name, [team.id], ADMIN]


async def test_an_unclear_command_or_one_from_a_colleague_changes_nothing(world, team):
    crowd = " ".join(f"ou_{number}x" for number in range(51))
    for text, words in (
        ("/grant", "whom you mean"),
        ("/revoke someone", "whom you mean"),
        (f"/grant {GUEST} nope", "which project"),
        (f"/revoke {GUEST} nope", "which project"),
        (f"/grant {GUEST} members", "which project"),
        (f"/grant {GUEST} oc_x oc_y", "more than one group"),
        ("/grant members", "Only a group has members"),
        (f"/grant {crowd}", "more than 50"),
    ):
        await admin_says(direct(world), text, words)
    world.lark.other_bots["ou_robot"] = "cli_robot"
    await team.hears(await command(team, "/grant", "ou_robot"), "whom you mean")
    await team.hears(await team.say(f"/grant {GUEST}"), "it affects other people")
    assert world.rows("SELECT 1 FROM grants") == []


async def test_a_revocation_ends_queued_and_pending_work_and_takes_away_approvals_and_buttons(world, team):
    await admin_says(team, f"/grant {GUEST}", "may now use")
    held = await team.ask("Held.", *BLOCKED, sender=GUEST)
    hold = await team.hears(held, "The agent needs:")
    world.configure(delay_seconds=60)
    pending = await team.ask("Pending.", *REPORT, sender=GUEST)
    running = await team.ask("Running.", escalated("true"), DONE, sender=GUEST)
    approval = await team.hears(running, "Run this command?")
    queued = await team.say("Queued.", sender=GUEST)

    assert "still running" in (await admin_says(team, f"/revoke {GUEST}", "may no longer use")).text
    assert "Only the person" in await team.click(approval, "Allow", sender=GUEST)
    assert "while they have access" in await team.click(hold, "Continue", sender=GUEST)
    await team.click(approval, "Decline", sender=ADMIN)
    await team.reaches(queued, "failed")
    await team.held(pending, "grant_revoked")
    await is_refused(team, GUEST)
    assert (team.asked, cards_for(world)) == (["Held.", "Pending.", "Running."], [])


@pytest.mark.parametrize("by_config", [True, False])
async def test_a_revoked_member_stays_out_until_granted_again(world, team, by_config):
    if by_config:
        open_to_members(team)
    else:
        await admin_says(team, "/授权 成员", "Everyone from your organisation")
    await works(team, GUEST)
    await team.hears(await command(team, "/revoke", GUEST), "may no longer use")
    await is_refused(team, GUEST)
    await works(team, OTHER)
    await admin_says(direct(world), f"/grant {GUEST}", "in their direct chat")
    await works(team, GUEST)

    await admin_says(team, "/revoke members", "members = true" if by_config else "no longer lets anyone")
    await (works if by_config else is_refused)(team, OTHER)


async def test_revoking_someone_whom_the_config_names_says_what_to_do(team):
    await admin_says(team, f"/grant {team.user}", "already has")
    answer = await admin_says(team, f"/revoke {team.user} {DEPUTY}", "Remove their id from [[grants]]")
    assert "still an admin" in answer.text and "no longer" not in answer.text
    await works(team, team.user)
    team.revoke()
    await is_refused(team, team.user)


async def test_a_stored_grant_counts_only_while_the_config_shows_its_project(world, team):
    await admin_says(team, f"/grant {GUEST}", "may now use")
    world.settings["contination"] = {}
    world.service.save()
    await works(team, GUEST)
    world.settings |= {"projects": {}, "grants": []}
    world.service.save()
    await is_refused(team, GUEST)
    del world.settings["contination"]
    world.service.save()
    await is_refused(team, GUEST)
    assert "the config has no such project" in (await world.cli("grants")).stdout
    await admin_says(team, f"/revoke {GUEST} {team.project.name}", "may no longer use")


async def test_a_project_sees_another_only_while_all_who_may_use_it_may_use_that_one(world, team):
    ours, theirs = team.project.name, world.chat().project.name
    settings = LiveConfig(world.service.config_file).settings
    for text, visible in (
        (f"/grant {team.user} {theirs}", True),
        (f"/grant {GUEST} {ours}", False),
        (f"/grant {GUEST} {theirs}", True),
        (f"/grant members {ours}", False),
        (f"/grant members {theirs} oc_elsewhere", False),
        (f"/grant members {theirs}", True),
        (f"/revoke {OTHER} {theirs}", False),
        (f"/revoke {OTHER} {ours}", True),
    ):
        await admin_says(team, text, "project")
        assert (theirs in await world.service.db.read(rule.visible_from, settings, ours)) == visible, text


async def test_the_configs_grants_are_listed_before_there_are_records(own_world):
    open_to_members(own_world.chat(group=True))
    assert [(it["source"], it["kind"]) for it in await listed_grants(own_world)] == [("config", "members")]


async def test_both_kinds_of_grant_are_listed_and_a_changed_row_is_found(world, team):
    world.lark.names[ADMIN] = "The admin"
    for text in ("/grant members", f"/grant {GUEST}", f"/revoke {OTHER}"):
        await admin_says(team, text, team.project.name)
    listed = await listed_grants(world)
    assert [(it["source"], it["kind"], it["user"], it["by_name"], bool(it["at"])) for it in listed] == [
        ("config", "user", team.user, None, False),
        ("chat", "members", None, "The admin", True),
        ("chat", "user", GUEST, "The admin", True),
        ("chat", "excluded", OTHER, "The admin", True),
    ]
    assert f"by The admin ({ADMIN}) at" in (await world.cli("grants")).stdout
    for change, undo in (
        ("UPDATE grants SET ended_by = 'ou_x' WHERE excludes", "UPDATE grants SET ended_by = NULL"),
        ("UPDATE grants SET person = 'ou_x' WHERE id = 2", f"UPDATE grants SET person = '{GUEST}' WHERE id = 2"),
        ("INSERT INTO members VALUES ('oc_x', 'ou_x')", "DELETE FROM members WHERE person = 'ou_x'"),
        ("UPDATE tenants SET key = key || 'x'", "UPDATE tenants SET key = rtrim(key, 'x')"),
    ):
        world.rows(change)
        assert (await world.service.db.read(verification.run)).count == 1, change
        world.rows(undo)
