"""A run's card, session and owner, and what becomes of a run that cannot start."""

import asyncio
import json

import pytest

from bot.demo.lark import Fault
from bot.demo.lark.message import card_buttons
from bot.demo.model import Say, Wait, escalated
from bot.service import retention
from core.runs import admission, announcement
from tests.journeys.admins import direct
from tests.journeys.steps import BLOCKED, DONE, REPORT
from tests.support.clock import clock
from tests.support.triggers import PROMPT, Hook, card_of, from_github, from_script, workflow_run
from tests.waiting import until

NO_TOPICS = 230071


def chat_of_kind(world, kind):
    chat = world.chat(group=kind != "direct")
    if kind == "topic group":
        world.lark.topic_groups.add(chat.id)
    if kind == "group without topics":
        world.lark.inject(Fault("reply", code=NO_TOPICS, chat=chat.id))
    return chat


async def ended(hook, status):
    async def newest():
        run, *_ = await hook.runs()
        return run if run["status"] == status else None

    return await until(newest)


@pytest.mark.parametrize("kind", ["direct", "group", "topic group", "group without topics"])
async def test_a_run_has_a_session_of_its_own_which_a_reply_under_it_reaches(world, kind):
    chat = chat_of_kind(world, kind)
    hook = Hook(chat)
    card = await hook.start(Say("The cache was stale."))
    story = await chat.reaches(card, "done")
    assert (story["owner"], story["run"]["name"], chat.prompts) == (chat.user, hook.table["name"], [PROMPT])
    assert PROMPT in card.text and (card.chat, card.mentions) == (chat.id, [])
    answer = await chat.hears(card, "The cache was stale.")
    assert bool(answer.thread_id) == (kind != "group without topics")

    await chat.done("Something else.")
    await chat.done("Which cache?", quoting=answer.id)
    run, typed, follow_up = (call.thread_id for call in chat.model_calls)
    assert run == follow_up != typed
    await chat.reaches(await hook.start(DONE), "done")
    assert len(chat.project.threads) == 3


async def test_a_reply_that_was_missed_under_a_run_without_a_topic_is_caught_up(own_world):
    chat = chat_of_kind(own_world, "group without topics")
    hook = Hook(chat)
    await own_world.service.start()
    await chat.reaches(card := await hook.start(DONE), "done")
    missed = await chat.ask("Which cache?", DONE, quoting=card.id, notify=False)
    await own_world.restart()
    await chat.reaches(missed, "done")
    lists = [call.code for call in own_world.lark.calls if call.api == "list"]
    assert len(chat.project.threads) == 1 and not any(lists)


async def test_a_run_does_not_choose_the_project_of_the_chats_next_session(world):
    chat = world.chat(group=True)
    other = world.chat()
    world.settings["grants"].append({"project": other.project.name, "users": [chat.user], "chats": [chat.id]})
    other.expect(DONE)
    await chat.reaches(await card_of(world, await Hook(chat, project=other.project.name).order()), "done")
    assert (await chat.audit(await chat.done()))["project"] == chat.project.name


@pytest.mark.parametrize("kind", ["direct", "group without topics"])
async def test_the_owner_gets_the_hold_and_commands_work_under_the_card(world, kind):
    chat = chat_of_kind(world, kind)
    hook = Hook(chat)
    card = await hook.start(*BLOCKED)
    await chat.hears(card, "Unfinished: needs you")
    assert (await ended(hook, "held"))["reason"] == "blocked"
    await chat.hears(await chat.say("/status", quoting=card.id), PROMPT)

    chat.expect(pause := Wait(), DONE)
    child = await chat.say("/continue", quoting=card.id)
    await until(pause.reached.is_set)
    await ended(hook, "running")
    await chat.say("/stop", quoting=card.id)
    await chat.reaches(child, "stopped")
    assert (await ended(hook, "stopped"))["request_id"] == child.id


async def test_only_the_owner_approves_and_continues(world):
    chat = world.chat(group=True)
    chat.grant_to(chat.user, "ou_colleague")
    hook = Hook(chat)
    card = await hook.start(escalated("true", "To look."), *BLOCKED)
    approval = await chat.hears(card, "Run this command?")
    assert [it.id for it in approval.mentions] == [chat.user]
    assert "Only" in await chat.click(approval, "Allow", sender="ou_colleague")
    await chat.click(approval, "Allow")
    hold = await chat.hears(card, "Unfinished: needs you")
    assert "Only" in await chat.click(hold, "Continue", sender="ou_colleague")
    chat.expect(DONE)
    await chat.click(hold, "Continue")
    await ended(hook, "done")


async def test_an_admin_who_takes_a_run_over_from_a_direct_chat_gets_its_answer(own_world):
    chat, admin = own_world.chat(), direct(own_world)
    hook = Hook(chat)
    chat.grant_to(chat.user, admin.user)
    await own_world.service.start()
    await chat.hears(await hook.start(*BLOCKED), "Unfinished: needs you")
    holds = await admin.hears(await admin.say("/holds"), PROMPT)
    chat.expect(Say("Deployed."))
    await admin.click(holds, *card_buttons(holds.content))
    await admin.hears(holds, "Deployed.")
    await ended(hook, "done")


async def test_a_finished_run_gives_up_its_worktree_and_a_follow_up_gets_its_branch_again(own_world):
    chat = own_world.chat(worktrees=True)
    hook = Hook(chat)
    await own_world.service.start()
    await chat.held(await hook.start(*BLOCKED), "blocked")
    _, held = chat.project.folders
    await chat.reaches(card := await hook.start(DONE), "done")
    (finished,) = set(chat.project.folders[1:]) - {held}
    own_world.deadlines(idle_thread=1)
    await until(lambda: not finished.exists())
    own_world.deadlines(idle_thread=3600)
    await chat.done("Once more.", quoting=card.id)
    assert held.exists() and finished.exists()


async def test_a_run_may_be_a_goal(chat):
    card = await Hook(chat, goal=True).start(DONE)
    assert (await chat.reaches(card, "done"))["goal"]["allowed_by"] == chat.user


async def test_recalling_the_card_stops_the_run(world):
    chat = world.chat(group=True)
    card = await Hook(chat).start(pause := Wait(), DONE)
    await until(pause.reached.is_set)
    await world.lark.recall(card.id)
    assert [it["via"] for it in (await chat.reaches(card, "stopped"))["interventions"]] == ["recall"]


@pytest.mark.parametrize("notify", [True, False])
async def test_a_card_that_is_recalled_at_once_starts_nothing(world, notify):
    chat = world.chat(group=True)
    hook, opening = Hook(chat), world.lark.inject(Fault("reply", chat=chat.id, gate=asyncio.Event()))
    card = await hook.start(DONE)
    await world.lark.recall(card.id, notify=notify)
    opening.gate.set()
    await ended(hook, "failed" if notify else "stopped")
    assert chat.prompts == [] and not any("answer will come" in it.text for it in world.lark.messages(chat.id))


@pytest.mark.parametrize("change", ["source_recalled", "grant_revoked"])
async def test_the_card_and_the_grant_are_checked_before_a_continuation(world, change):
    chat = world.chat(group=True)
    hook = Hook(chat)
    card = await hook.start(pause := Wait(), *REPORT)
    await until(pause.reached.is_set)
    if change == "grant_revoked":
        chat.revoke()
    else:
        await world.lark.recall(card.id, notify=False)
    pause.gate.set()
    await chat.held(card, change)
    assert ((await ended(hook, "stopped"))["reason"], len(chat.prompts)) == (change, 1)


@pytest.mark.parametrize("group", [False, True])
async def test_a_run_whose_owner_has_no_grant_fails_in_the_chat_and_on_the_record(world, group):
    chat = world.chat(group=group)
    hook = Hook(chat)
    chat.grant_to("ou_colleague")
    status, answer = await hook.call()
    card = await card_of(world, answer["id"])
    assert (status, answer["failure"], card.chat) == (202, "no_grant", chat.id)
    assert "could not start" in card.text and "may not use the project" in card.text
    shown = await world.cli("audit", "show", answer["id"])
    assert shown.returncode == 1 and "never became a request. Its owner may not use" in shown.stderr
    assert chat.prompts == []


async def test_a_grant_that_ends_while_the_card_is_posted_turns_the_card_into_the_failure(world, chat):
    hook, opening = Hook(chat), world.lark.inject(Fault("reply", chat=chat.id, gate=asyncio.Event()))
    card = await hook.start(DONE)
    chat.revoke()
    opening.gate.set()
    await until(lambda: "could not start" in card.text)
    assert ((await ended(hook, "failed"))["reason"], hook.cards, chat.prompts) == ("no_grant", [card], [])


async def test_a_grant_for_direct_chats_posts_nothing_in_a_group(world, chat):
    world.lark.is_group["oc_ungranted"] = True
    hook = Hook(chat, chat="oc_ungranted")
    card = await hook.start(DONE)
    await until(lambda: "nor a group with access" in card.text)
    assert (card.chat, world.lark.messages("oc_ungranted"), chat.prompts) == (chat.id, [], [])


async def test_the_owner_is_told_of_a_card_that_cannot_be_posted(world):
    chat = world.chat(group=True)
    hook = Hook(chat)
    del world.lark.is_group[chat.id]
    card = await hook.start(DONE)
    assert card.chat == world.lark.direct_chats[chat.user] and f"could not post in the chat {chat.id}" in card.text
    run = await ended(hook, "failed")
    assert (run["reason"], run["problem"], chat.prompts) == ("not_posted", "230002", [])


async def test_a_run_beyond_its_owners_queue_fails_visibly(world, chat):
    world.configure_chat(max_queued=1)
    hook = Hook(chat)
    _, gate = await chat.begin("Hold the folder.", then=[DONE])
    queued = await hook.start(DONE)
    await chat.reaches(queued, "queued")
    refused = await card_of(world, await hook.order())
    await until(lambda: "too many tasks waiting" in refused.text)
    gate.set()
    await chat.reaches(queued, "done")


@pytest.mark.parametrize("can_tell", [True, False])
async def test_a_run_whose_admission_keeps_failing_ends(own_world, monkeypatch, can_tell):
    hook = Hook(own_world.chat())
    await own_world.service.start()
    monkeypatch.setattr(admission, "_obstacle", lambda *_: 1 / 0)
    if not can_tell:
        monkeypatch.setattr(announcement, "fail", lambda *_: 1 / 0)
    card = await hook.start(DONE)
    await until(lambda: not can_tell or "an error of its own" in card.text)
    assert (await ended(hook, "failed"))["reason"] == "internal"


@pytest.mark.parametrize("down_for", [60, 7200])
@pytest.mark.parametrize("api", ["create", "reply"])
async def test_each_message_is_posted_once_although_larks_answer_was_lost(own_world, api, down_for):
    """Lark remembers a uuid for an hour. After that, only a search of the chat can tell."""
    chat = own_world.chat()
    hook = Hook(chat)
    await own_world.service.start()
    lost = own_world.lark.inject(Fault(api, after=True, gate=asyncio.Event()))
    card = await hook.start(DONE)
    await until(lambda: len(own_world.lark.messages(chat.id)) == (1 if api == "create" else 2))
    await own_world.service.stop()
    await clock.advance(down_for)
    await own_world.service.start()
    await chat.reaches(card, "done")
    assert (lost.hits, hook.cards, len(chat.answers(card)), len(chat.prompts)) == (1, [card], 2, 1)
    await own_world.check_records()


async def test_the_audit_tells_the_story_by_the_runs_id_and_a_key_outlasts_retention(own_world):
    world, chat = own_world, own_world.chat()
    hook, call = Hook(chat), from_github(workflow_run(message="A private remark"))
    await world.service.start()
    card = await hook.start(DONE, call=call)
    run_id = (await chat.reaches(card, "done"))["run"]["id"]
    story = json.loads((await world.cli("audit", "show", run_id, "--json")).stdout)
    assert (story["message_id"], story["run"]["event"], story["run"]["body"]) == (
        card.id,
        "workflow_run",
        call[0].decode(),
    )
    assert [(it["kind"], it["verdict"]) for it in story["notices"][:2]] == [("run", "exact"), ("run_topic", "exact")]
    assert f"Ordered by the trigger {hook.table['name']}" in (await world.cli("audit", "show", run_id)).stdout
    assert f"{run_id}  done" in (await world.cli("audit", "runs")).stdout

    world.settings["retention"] = {"days": 1}
    world.service.save()
    await clock.advance(2 * 86400 + retention.INTERVAL_SECONDS)
    kept = "SELECT 1 FROM contents WHERE body LIKE '%private remark%' OR body LIKE '%build failed%'"
    await until(lambda: not world.rows(kept))
    assert await hook.call(call) == (202, {"id": run_id, "duplicate": True, "failure": None})
    await world.check_records()


async def test_a_run_that_is_not_announced_yet_outlasts_retention(own_world):
    world, chat = own_world, own_world.chat()
    world.settings["retention"] = {"days": 0.001}
    hook = Hook(chat)
    await world.service.start()
    down = world.lark.inject(Fault("create", status=503, times=None))
    chat.expect(DONE)
    run_id = await hook.order(from_script(b"the log"))
    await clock.advance(2 * retention.INTERVAL_SECONDS)
    await clock.idle(1)
    world.lark.faults.remove(down)
    await chat.reaches(await card_of(world, run_id), "done")
    assert PROMPT in chat.prompts[0] and "the log" in chat.prompts[0]


async def test_a_run_that_a_backup_shows_as_starting_does_not_start_after_the_restore(own_world):
    world, chat = own_world, own_world.chat()
    hook = Hook(chat)
    await world.service.start()
    opening = world.lark.inject(Fault("reply", gate=asyncio.Event()))
    card = await hook.start(DONE)
    await until(lambda: opening.hits)
    await world.service.stop()
    world.rows("INSERT INTO restores VALUES (1, NULL)")
    await world.service.start()
    await until(lambda: "restored from a backup" in card.text)
    assert ((await ended(hook, "failed"))["reason"], chat.prompts) == ("restored", [])
