"""Commands and tool calls that are hard to read or to store. They may hold their own work, and nobody else's."""

import pytest

from bot.demo.model import Say, patch, responses, run
from tests.journeys.steps import DONE, REPORT
from tests.journeys.world import World, until


@pytest.mark.parametrize("length", [100_000, 800_000], ids=["fails", "too long to start"])
async def test_a_command_over_the_limit_is_not_read_and_so_not_excused(chat, length):
    chat.set(network=True)  # Its trace then excuses nothing, so only its text could.
    request = await chat.ask("Go.", run(f"cat {'a' * length}"), *REPORT)
    await chat.hears(request, "Unfinished: needs you")
    assert (await chat.audit(request))["decisions"][-1]["reason"] in ("effect_failed", "effect_unknown")
    assert (chat.answers(request), len(chat.prompts)) == (["Half done."], 1)


async def a_nul_in_a_calls_id_holds_only_its_own_work(world, monkeypatch):
    odd, other, item = world.chat(), world.chat(), responses._item

    def with_a_nul(step, *more):
        return item(step, *more) | ({"call_id": "call\0odd"} if step == run("echo odd >> effects") else {})

    monkeypatch.setattr(responses, "_item", with_a_nul)
    meanwhile, gate = await other.begin("Go.", run("true"), then=REPORT)
    other.expect(DONE)
    request = await odd.ask("Go.", run("echo odd >> effects"), *REPORT)
    findings = (await odd.held(request, "effect_unknown"))["evidence"]["readback"]["findings"]
    assert "witness_torn" in [finding["what"] for finding in findings]
    assert (await odd.hears(request, "Half done.")) and odd.read("effects") == "odd\n"
    gate.set()
    assert len((await other.reaches(meanwhile, "done"))["turns"]) == 2
    await odd.reaches(await odd.ask("/continue", DONE), "done")


async def test_a_nul_in_a_calls_id_holds_only_its_own_work(world, monkeypatch):
    await a_nul_in_a_calls_id_holds_only_its_own_work(world, monkeypatch)


async def test_a_nul_in_a_calls_id_blocks_no_chat_on_postgres(postgres, monkeypatch):
    async with World.on_postgres(postgres) as world:
        await world.service.start()
        await a_nul_in_a_calls_id_holds_only_its_own_work(world, monkeypatch)
        await world.check_records()


async def test_stop_ends_a_command_whose_record_is_torn(chat, monkeypatch):
    item = responses._item
    monkeypatch.setattr(responses, "_item", lambda step, *more: item(step, *more) | {"call_id": "call\0odd"})
    await chat.begin("Serve.", run("sleep 600", yield_time_ms=250))
    await until(lambda: chat.running("sleep"))
    await chat.hears(await chat.say("/stop"), "Stopped")
    assert chat.running("sleep") == []


async def test_a_patch_that_deletes_a_large_file_is_read_back_and_continued(chat):
    (chat.path / "data.csv").write_text("12345,样本\n" * 1_000_000)
    request = await chat.ask("Go.", patch("*** Delete File: data.csv"), *REPORT)
    chat.expect(Say("All done."))
    await chat.hears(request, "All done.")
    assert not (chat.path / "data.csv").exists()
