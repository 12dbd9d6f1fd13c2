"""A user's own Codex set-up works as it does in their terminal."""

import json

import pytest
from aiohttp import web
from aiohttp.test_utils import RawTestServer

from bot.demo.model import Fail, run
from bot.demo.service import DidNotStart
from tests.journeys import codex_home
from tests.journeys.codex_home import add_to_config, mcp, set_key, set_provider
from tests.journeys.steps import DONE, SERVER
from tests.journeys.world import ADMIN
from tests.waiting import until


def accept_only(world, header, value):
    world.model.objection = lambda call: None if call.headers.get(header) == value else Fail(401)


async def test_the_users_instructions_stand_beside_ours(real_either):
    await real_either.reaches(await real_either.ask("Go.", DONE), "done")
    sent = json.dumps(real_either.model_calls[-1].body)
    assert all(words in sent for words in (codex_home.INSTRUCTIONS, "Prefer small commits.", "in a team chat"))


async def test_both_instructions_outlast_a_reload_and_a_compaction(real):
    await (chat := real.chat()).output_of("true")
    chat.set(network=True)
    await chat.hears(await chat.ask("/compact", DONE), "summarised this session")
    await chat.output_of("true")
    sent = json.dumps(chat.model_calls[-1].body)
    assert (sent.count(codex_home.INSTRUCTIONS), sent.count("in a team chat")) == (1, 1)


async def test_a_servers_variables_reach_it_and_no_command(real_either):
    chat = real_either
    steps = (mcp("read_variable", name=name) for name in ("TICKETS_TOKEN", "TICKETS_TEAM"))
    await chat.reaches(await chat.ask("Go.", *steps, DONE), "done")
    token, team = chat.model_calls[-1].outputs
    assert "for-the-server" in token and "platform" in team
    seen = await chat.output_of(f"env; cat /proc/*/environ {chat.world.home}/auth.json; touch {chat.world.folder}/out")
    assert "PATH=" in seen and "for-the-server" not in seen and "made-up" not in seen
    assert not (chat.world.folder / "out").exists()


async def test_a_remote_server_gets_its_token_and_headers(own_world):
    seen = []

    async def server(request):
        seen.append((request.headers.get("Authorization"), request.headers.get("X-Team")))
        return web.Response(status=404)

    async with RawTestServer(server) as wiki:
        keys = {"bearer_token_env_var": "WIKI_TOKEN", "env_http_headers": {"X-Team": "WIKI_TEAM"}}
        add_to_config(own_world, mcp_servers={"wiki": {"url": str(wiki.make_url("/mcp")), **keys}})
        own_world.service.env |= {"WIKI_TOKEN": "made-up", "WIKI_TEAM": "platform"}
        await own_world.service.start()
        await own_world.chat().output_of("true")
        await until(lambda: ("Bearer made-up", "platform") in seen)


async def test_a_config_with_a_byte_order_mark_is_read(own_world):
    set_provider(own_world, env_key="PROVIDER_KEY")
    own_world.service.env["PROVIDER_KEY"] = "made-up"
    accept_only(own_world, "Authorization", "Bearer made-up")
    config = own_world.home / "config.toml"
    config.write_text(config.read_text(), encoding="utf-8-sig")
    await own_world.service.start()
    await own_world.chat().output_of("true")


@pytest.mark.parametrize(
    ("line", "reason"),
    [('profile = "work"', 'did not start: legacy `profile = "work"`'), ('notify = "sk-private', "config.toml:1:")],
    ids=["an old key", "bad syntax"],
)
async def test_when_codex_will_not_start_its_own_reason_comes_first(own_world, line, reason):
    codex_home.use_login(own_world)
    config = own_world.home / "config.toml"
    config.write_text(f"{line}\n{config.read_text()}")
    with pytest.raises(DidNotStart) as refused:
        await own_world.service.start()
    said = str(refused.value)
    assert reason in said.splitlines()[0] and "bubblewrap" not in said and "sk-private" not in said


async def test_a_corrected_key_works_at_once_and_other_work_lives_on(own_world):
    codex_home.use_login(own_world)
    set_key(own_world, "first")
    await own_world.service.start()
    busy, chat = own_world.chat(), own_world.chat()
    request, gate = await busy.begin("Serve.", SERVER, then=[run("true"), DONE])
    set_key(own_world, "mistyped")
    await chat.output_of("true")  # The key is not changed under a running turn.
    gate.set()
    await busy.reaches(request, "done")
    accept_only(own_world, "Authorization", "Bearer second")
    await chat.hears(await chat.say("Go."), "refused the login")
    set_key(own_world, "second")
    await chat.output_of("true")
    assert busy.running("sleep") and len(busy.prompts) == 1


async def test_another_account_works_at_the_next_message(own_world):
    codex_home.make_real(own_world)
    await own_world.service.start()
    await (chat := own_world.chat()).output_of("true")
    accept_only(own_world, "ChatGPT-Account-ID", "other")
    (own_world.home / "auth.json").write_text(json.dumps(codex_home.chatgpt_login("other")))
    await chat.output_of("true")


async def test_a_new_login_that_codex_cannot_take_up_works_after_the_advised_restart(own_world):
    codex_home.make_real(own_world)
    await own_world.service.start()
    await (chat := own_world.chat()).output_of("true")
    login = codex_home.chatgpt_login()
    login["tokens"]["access_token"] += "-again"
    accept_only(own_world, "Authorization", f"Bearer {login['tokens']['access_token']}")
    (own_world.home / "auth.json").write_text(json.dumps(login))
    await chat.hears(await chat.say("Go."), "an admin can send /restart")
    await chat.hears(await chat.say("/restart", sender=ADMIN), "Codex was restarted")
    await chat.output_of("true")


async def test_a_key_that_is_changed_in_the_homes_env_file_works_at_the_next_message(own_world):
    set_provider(own_world, env_key="PROVIDER_KEY")
    (own_world.home / ".env").write_text("PROVIDER_KEY=first\n")
    await own_world.service.start()
    await (chat := own_world.chat()).output_of("true")
    accept_only(own_world, "Authorization", "Bearer second")
    (own_world.home / ".env").write_text("PROVIDER_KEY=second\n")
    await chat.output_of("true")


async def test_a_servers_changed_settings_apply_at_the_next_message(own_world):
    add_to_config(own_world, mcp_servers={"tickets": codex_home.tickets(own_world, env={"TEAM": "first"})})
    await own_world.service.start()
    await (chat := own_world.chat()).output_of("true")
    add_to_config(own_world, mcp_servers={"tickets": codex_home.tickets(own_world, env={"TEAM": "second"})})
    await chat.reaches(await chat.ask("Go.", mcp("read_variable", name="TEAM"), DONE), "done")
    assert "second" in chat.model_calls[-1].outputs[-1]
