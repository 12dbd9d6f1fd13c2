"""The user's MCP servers: their tools are approved in the chat, and their questions are asked there."""

import json

import pytest

from bot.demo.model import run
from tests.journeys import codex_home
from tests.journeys.codex_home import mcp, mcp_calls
from tests.journeys.steps import DONE, REPORT
from tests.journeys.world import ADMIN

TITLE = "Use this tool?"


def form(required=(), **fields):
    schema = {"type": "object", "properties": fields, "required": list(required)}
    return mcp("ask_user", message="Where should it go?", requestedSchema=schema)


def told_to_the_server(chat):
    output = chat.model_calls[-1].outputs[-1].partition("Output:")[2]
    return json.loads(json.loads(output)["content"][0]["text"] if chat.model_calls[-1].code_mode else output)


@pytest.mark.parametrize(("button", "calls"), [("Allow", ["create_ticket"]), ("Decline", [])])
async def test_a_tool_is_shown_with_its_arguments_and_the_work_continues_either_way(real_either, button, calls):
    chat = real_either
    request = await chat.ask("Go.", mcp("create_ticket", title=chat.id, labels=["紧急"]), *REPORT)
    chat.expect(DONE)
    card = await chat.hears(request, TITLE)
    assert all(words in card.text for words in ("tickets", "create_ticket", chat.id, "紧急", "outside the sandbox"))
    assert mcp_calls(chat.world, chat.id) == []
    await chat.click(card, button)
    story = await chat.reaches(request, "done")
    assert (mcp_calls(chat.world, chat.id), len(story["turns"])) == (calls, 2)


async def test_a_tool_that_is_allowed_for_the_session_is_not_asked_about_again(real):
    chat, config = real.chat(), (real.home / "config.toml").read_text()
    request = await chat.ask("Go.", mcp("create_ticket", title=chat.id), DONE)
    await chat.click(await chat.hears(request, TITLE), "Allow for this session")
    await chat.reaches(request, "done")
    await chat.reaches(await chat.ask("Again.", mcp("create_ticket", title=chat.id, more=1), DONE), "done")
    assert len(mcp_calls(real, chat.id)) == 2 and (real.home / "config.toml").read_text() == config


async def test_where_only_admins_approve_the_owner_cannot_allow_a_tool(real):
    chat = real.chat(group=True, approvals="admin")
    request = await chat.ask("Go.", mcp("create_ticket", title=chat.id), DONE)
    card = await chat.hears(request, TITLE)
    await chat.click(card, "Allow")
    await chat.settle()
    assert mcp_calls(real, chat.id) == []
    await chat.click(card, "Allow", sender=ADMIN)
    await chat.reaches(request, "done")
    assert mcp_calls(real, chat.id) == ["create_ticket"]


async def test_where_nobody_approves_a_tool_is_not_called_and_holds_nothing(real_either):
    chat = real_either
    chat.set(approvals="never")
    request = await chat.ask("Go.", mcp("create_ticket", title=chat.id), *REPORT)
    chat.expect(DONE)
    assert len((await chat.reaches(request, "done"))["turns"]) == 2 and mcp_calls(chat.world, chat.id) == []


async def test_a_stop_at_an_approval_calls_nothing_and_the_session_goes_on(real_either):
    chat = real_either
    request = await chat.ask("Go.", mcp("create_ticket", title=chat.id), DONE)
    await chat.hears(request, TITLE)
    await chat.hears(await chat.say("/stop"), "Stopped:")
    await chat.hears(request, "No answer is needed")
    await chat.reaches(await chat.ask("Look.", mcp("find_ticket", title=chat.id), DONE), "done")
    assert mcp_calls(chat.world, chat.id) == ["find_ticket"]


async def test_a_failed_call_that_only_reads_holds_nothing(real_either):
    request = await real_either.ask("Go.", mcp("find_ticket", fail=True), *REPORT)
    real_either.expect(DONE)
    assert len((await real_either.reaches(request, "done"))["turns"]) == 2


@pytest.mark.parametrize("tool", ["create_ticket", "send_file"])
async def test_a_failed_call_that_may_write_holds_whatever_its_name(real, tool):
    request = await (chat := real.chat()).ask("Go.", mcp(tool, fail=True), *REPORT)
    await chat.click(await chat.hears(request, TITLE), "Allow")
    await chat.held(request, "effect_failed")


@pytest.mark.parametrize("button", ["Allow", "Allow for this session"])
async def test_an_allowed_tool_does_not_count_as_letting_commands_out(real, button):
    request = await (chat := real.chat()).ask("Go.", mcp("create_ticket"), run("sh -c 'exit 3'"), *REPORT)
    chat.expect(DONE)
    await chat.click(await chat.hears(request, TITLE), button)
    assert len((await chat.reaches(request, "done"))["turns"]) == 2


async def test_a_servers_form_is_asked_field_by_field_and_an_unfit_answer_is_asked_again(real_either):
    chat = real_either
    queue = {"type": "string", "title": "Queue", "oneOf": [{"const": it[0], "title": it} for it in ("Bugs", "Ideas")]}
    days = {"type": "integer", "title": "Days", "maximum": 30}
    request = await chat.ask("Go.", form(["queue", "days"], queue=queue, days=days, note={"type": "string"}), DONE)
    await chat.click(await chat.hears(request, "Queue"), "Ideas")
    assert "tickets" in (await chat.hears(request, "Days")).text
    await chat.say("31")
    await chat.hears(request, "did not fit")
    await chat.say("3")
    await chat.reaches(request, "done")
    assert told_to_the_server(chat) == {"action": "accept", "content": {"queue": "I", "days": 3}}


async def test_a_servers_request_for_consent_is_an_approval_for_once(real):
    request = await (chat := real.chat()).ask("Go.", form(), DONE)
    card = await chat.hears(request, "Where should it go?")
    assert "Allow for this session" not in json.dumps(card.content)
    await chat.click(card, "Allow")
    await chat.reaches(request, "done")
    assert told_to_the_server(chat)["action"] == "accept"


async def test_a_servers_sign_in_page_is_declined_and_its_address_is_not_shown(real):
    page = mcp("ask_user", mode="url", message="Sign in.", url="http://127.0.0.1/?code=private", elicitationId="1")
    request = await (chat := real.chat()).ask("Go.", page, DONE)
    assert "private" not in (await chat.hears(request, "tickets asked for a sign-in")).text
    await chat.reaches(request, "done")
    assert told_to_the_server(chat) == {"action": "decline"}


async def test_an_approval_outlasts_a_crash_and_a_server_that_does_not_start_is_named_once(own_world):
    servers = {"tickets": codex_home.tickets(own_world), "wiki": {"command": "false"}}
    codex_home.add_to_config(own_world, mcp_servers=servers)
    await own_world.service.start()
    chat = own_world.chat()
    await chat.hears(await chat.ask("Hello.", DONE), "wiki did not start")
    request = await chat.ask("Go.", mcp("create_ticket", title="kept"), DONE)
    card = await chat.hears(request, TITLE)
    await own_world.restart()
    await chat.click(card, "Allow")
    await chat.reaches(request, "done")
    assert (mcp_calls(own_world, "kept"), len(chat.replies(request))) == (["create_ticket"], 2)
