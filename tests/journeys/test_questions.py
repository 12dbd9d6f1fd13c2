"""Codex's approvals and questions reach the chat, and the answers reach Codex."""

import json
import signal

import pytest

from bot.demo.lark.message import card_buttons
from bot.demo.model import Say, Script, Tool, ask, escalated, patch, question, report, run
from tests.journeys.steps import WHICH
from tests.journeys.world import ADMIN, until


def outside(chat):
    folder = chat.world.folder / f"outside-{chat.id}"
    folder.mkdir(exist_ok=True)
    return folder / "file"


async def approval(chat, *then):
    request = await chat.ask("Go.", escalated(f"echo x >> {outside(chat)}", "To write the file."), *then, Say("Done."))
    return request, await chat.hears(request, "Run this command?")


async def test_an_approval_shows_what_would_run_and_a_click_allows_it_once(either):
    request, card = await approval(either)
    for words in (f"echo x >> {outside(either)}", "To write the file.", "outside the sandbox", str(either.path)):
        assert words in card.text
    assert [mention.id for mention in card.mentions] == [either.user]
    assert list(card_buttons(card.content)) == ["Allow", "Allow for this session", "Decline"]
    assert (await either.audit(request))["state"] == "waiting_input"
    assert not outside(either).exists()

    assert await either.click(card, "Allow") == "Sent to the agent."
    assert "answered already" in await either.click(card, "Decline", version=0, sender=ADMIN)
    await either.hears(request, "Allowed")
    story = await either.story(request, lambda story: story["state"] == "done" and story["notices"][-1]["verdict"])
    assert outside(either).read_text() == "x\n"
    assert card_buttons(card.content) == {}
    assert [(asked["choice"], asked["answered_by"]) for asked in story["questions"]] == [("allow", either.user)]
    assert story["notices"][-1]["verdict"] == "exact"


async def test_an_allowed_command_still_cannot_read_carryons_secrets_or_write_to_the_witness(world, chat):
    forged = world.service.data_dir / "witness" / "forged"
    request = await chat.ask("Go.", escalated(f"cat {world.service.config_file}; touch {forged}; true"), Say("Done."))
    await chat.click(await chat.hears(request, "Run this command?"), "Allow")
    await chat.reaches(request, "done")
    assert chat.model_calls[-1].outputs[-1].count("Permission denied") == 2


async def test_allowed_for_the_session_is_not_asked_again(chat):
    request, card = await approval(chat)
    await chat.click(card, "Allow for this session")
    await chat.reaches(request, "done")
    again = await chat.ask("Again.", escalated(f"echo x >> {outside(chat)}"), Say("Done."))
    assert (await chat.reaches(again, "done"))["questions"] == []
    assert outside(chat).read_text() == "x\nx\n"


async def test_a_declined_command_does_not_run_and_does_not_hold_the_rest(world):
    chat = world.chat("code")
    call = json.dumps(escalated(f"touch {outside(chat)}").arguments)
    caught = Script(f"try {{ await tools.exec_command({call}) }} catch {{}}")  # so only our record proves the refusal
    request = await chat.ask("Go.", caught, report("The rest."), Say("Half done."))
    chat.expect(Say("All done."))
    await chat.click(await chat.hears(request, "Run this command?"), "Decline")
    await chat.reaches(request, "done")
    assert not outside(chat).exists()
    assert chat.answers(request) == ["Half done.", "All done."]


async def test_a_patch_outside_the_project_is_shown_whole_however_long(either):
    lines = [f"+line {number} of the patch" for number in range(1500)]
    request = await either.ask("Go.", patch("\n".join([f"*** Add File: {outside(either)}", *lines])), Say("Done."))
    card = await either.hears(request, "Make these changes?")
    assert "\n".join(lines) in "".join(either.answers(request))
    await either.click(card, "Allow")
    await either.reaches(request, "done")
    await either.hears(request, "Allowed")
    assert (len({*map(str, card.versions)}), outside(either).read_text().count("\n")) == (2, 1500)


@pytest.mark.parametrize(("label", "written"), [("Allow", "x\n"), ("Decline", None)])
async def test_more_access_is_asked_for_by_name(chat, label, written):
    wanted = {"network": {"enabled": True}, "file_system": {"write": [str(outside(chat).parent)]}}
    steps = Tool("request_permissions", {"permissions": wanted}), run(f"echo x > {outside(chat)}; true"), Say("Done.")
    request = await chat.ask("Go.", *steps)
    card = await chat.hears(request, "more access?")
    assert f"• use the network\n• change {outside(chat).parent}\n" in card.text
    await chat.click(card, label)
    await chat.reaches(request, "done")
    assert chat.read(outside(chat)) == written


@pytest.mark.parametrize("asked", ["read", "write inside", "patch", "missing"])
async def test_an_approval_that_could_not_work_is_declined_with_its_reason(either, asked):
    (inside := outside(either).with_name("hidden") / "part").mkdir(parents=True)
    either.set(hidden_roots=[str(inside.parent)])
    path = outside(either) / "new" if asked == "missing" else inside / "file" if asked == "patch" else inside
    wanted = {"file_system": {"read" if asked == "read" else "write": [str(path)]}}
    step = (
        patch(f"*** Add File: {path}\n+x") if asked == "patch" else Tool("request_permissions", {"permissions": wanted})
    )
    request = await either.ask("Go.", step, run(f"touch {inside}/file; true"), Say("Done."))
    why = "does not exist" if asked == "missing" else "is hidden from this project"
    assert str(path) in (await either.hears(request, why)).text
    assert (await either.reaches(request, "done"))["questions"] == []
    assert f"{str(path)!r} {why}" in json.dumps(either.model_calls[1].body)
    assert list(inside.iterdir()) == []


async def test_a_declined_request_for_a_hidden_path_does_not_hold_the_rest(world, either):
    wanted = Tool("request_permissions", {"permissions": {"file_system": {"write": [str(world.home / "skills")]}}})
    request = await either.ask("Go.", wanted, report("The rest."), Say("Half done."))
    either.expect(Say("All done."))
    await either.hears(request, "All done.")


async def test_an_allow_rule_in_the_codex_home_lets_no_command_out_of_the_sandbox(own_world):
    (own_world.home / "rules").mkdir()
    (own_world.home / "rules" / "default.rules").write_text('prefix_rule(pattern=["touch"], decision="allow")')
    chat = own_world.chat()
    await own_world.service.start()
    request = await chat.ask("Go.", run(f"touch {outside(chat)}"), escalated(f"touch {outside(chat)}"), Say("Done."))
    assert (await chat.reaches(request, "done"))["questions"] == []
    assert not outside(chat).exists()


async def test_a_change_of_approvers_takes_back_what_was_allowed_for_the_session(chat):
    request, card = await approval(chat)
    await chat.click(card, "Allow for this session")
    await chat.reaches(request, "done")
    chat.set(approvals="admin")
    await chat.reaches(await chat.ask("Again.", escalated(f"echo x >> {outside(chat)}"), Say("Done.")), "done")
    assert outside(chat).read_text() == "x\n"


async def test_a_project_can_allow_no_approvals(world):
    chat = world.chat(approvals="never")
    wanted = Tool("request_permissions", {"permissions": {"file_system": {"write": [str(outside(chat).parent)]}}})
    write = f"touch {outside(chat)}"
    request = await chat.ask("Go.", escalated(write), wanted, run(write), Say("Done."))
    assert (await chat.reaches(request, "done"))["questions"] == []
    assert not outside(chat).exists()


async def test_questions_come_one_at_a_time_and_take_a_click_a_number_or_words(either):
    asked = [question(text, "This", "That") for text in ("First?", "Second?", "Third?")]
    request = await either.ask("Go.", ask(*asked), Say("Thanks."))
    await either.click(await either.hears(request, "First?"), "This")
    await either.hears(request, "Second?")
    await either.say("2")
    await either.hears(request, "Third?")
    await either.say("Neither, use the Other one.")
    await either.reaches(request, "done")
    given = json.loads(either.model_calls[-1].outputs[-1])["answers"]
    assert [given[raw["id"]]["answers"] for raw in asked] == [["This"], ["That"], ["Neither, use the Other one."]]
    assert either.prompts == ["Go."]


async def test_a_secret_is_not_asked_for_in_the_chat(chat):
    secret = question("What is the root password?", "a", "b", isSecret=True)
    request = await chat.ask("Go.", ask(secret), Say("I will do without."))
    await chat.reaches(request, "done")
    await chat.hears(request, "asked for a secret")
    assert not any("root password" in reply.text for reply in chat.replies(request))
    assert "secrets must not be typed" in chat.model_calls[-1].outputs[-1]


async def test_cards_and_tool_calls_survive_a_crash(own_world):
    await own_world.service.start()
    shown, unseen, reporting = own_world.chat("code"), own_world.chat(), own_world.chat()
    request, card = await approval(shown)
    asking, asks = await unseen.begin("Go.", then=[WHICH, Say("Thanks.")])
    halved, reports = await reporting.begin("Go.", then=[report("The rest."), Say("Half done.")])
    reporting.expect(Say("All done."))
    await own_world.service.stop(signal.SIGKILL)
    asks.set()
    reports.set()
    await until(lambda: len(list((own_world.service.data_dir / "witness").glob("*.json"))) == 2)

    await own_world.service.start()
    await shown.click(card, "Allow")
    await unseen.click(await unseen.hears(asking, "Which database?"), "SQLite")
    for chat, asked in ((shown, request), (unseen, asking), (reporting, halved)):
        await chat.reaches(asked, "done")
    assert [reply.msg_type for reply in shown.replies(request)] == ["interactive", "post"]
    assert outside(shown).read_text() == "x\n"
    assert "SQLite" in unseen.model_calls[-1].outputs[-1]
    assert reporting.answers(halved) == ["Half done.", "All done."]


async def test_an_answer_that_was_lost_on_its_way_is_given_when_codex_asks_again(proxied):
    chat = proxied.chat()
    request, card = await approval(chat)
    proxied.proxy.spoil("answer", "cut_first", times=1)
    await chat.click(card, "Allow")
    await chat.reaches(request, "done")
    assert proxied.proxy.answers == [{"decision": "accept"}] * 2
    assert (outside(chat).read_text(), len(chat.replies(request))) == ("x\n", 2)
