"""Corrections, models, diffs and compactions, which Codex carries out."""

from bot.demo.model import CODE_MODE_MODEL, DIRECT_MODEL, Collect, Say, Wait, report, run
from tests.journeys.steps import DONE
from tests.journeys.world import until


async def test_a_correction_reaches_the_running_turn_and_is_part_of_its_record(either):
    chat = either
    waits = run("touch begun; until test -e go; do sleep 0.05; done", yield_time_ms=30_000)
    # A correction makes a script yield at once, so a model in code mode has to wait for it.
    request = await chat.ask("Go.", waits, Collect(), report("The rest."), Say("Half done."))
    chat.expect(DONE)
    await until(lambda: chat.read("begun") is not None)
    steer = await chat.say("/Steer Use TABS.")
    await chat.hears(steer, "to the agent.")
    (chat.path / "go").touch()
    story = await chat.reaches(request, "done")
    (kept,) = story["turns"][0]["steers"]
    assert kept.items() >= {"message_id": steer.id, "by": chat.user, "text": "Use TABS.", "status": "taken"}.items()
    assert chat.prompts[0] == "Use TABS."
    assert '"corrections": [\n  "Use TABS."' in chat.prompts[1]
    await chat.hears(await chat.say("/steer Too late."), "No task is running here")


async def test_a_correction_that_the_agent_never_read_is_told(proxied):
    chat = proxied.chat()
    request, gate = await chat.begin("Go.", then=[DONE])
    lost = proxied.proxy.spoil("turn/steer", "cut_first", times=1)
    steer = await chat.say("/steer Use tabs.")
    await until(lambda: lost.hits)
    gate.set()
    await chat.hears(steer, "finished before it read this")
    await chat.reaches(request, "done")
    assert len(proxied.proxy.calls("turn/steer")) == 1


async def test_model_lists_and_switches_from_the_next_turn(chat):
    await chat.reaches(await chat.ask("One.", DONE), "done")
    listing = await chat.hears(await chat.say("/model"), f"This session uses {DIRECT_MODEL}.")
    assert f"• {CODE_MODE_MODEL} (" in listing.text
    await chat.hears(await chat.say(f"/model {CODE_MODE_MODEL} sideways"), "do not know that model with that level")
    await chat.say(f"/model {CODE_MODE_MODEL} High")
    await chat.reaches(await chat.ask("Two.", DONE), "done")
    body = chat.model_calls[-1].body
    assert (body["model"], body["reasoning"]["effort"]) == (CODE_MODE_MODEL, "high")
    await chat.hears(await chat.say("/model My-Own"), "uses My-Own. Codex does not list that one")


async def test_a_project_has_its_own_model_and_a_session_can_go_back_to_the_default(chat):
    async def used():
        await chat.reaches(await chat.ask("Go.", DONE), "done")
        body = chat.model_calls[-1].body
        return body["model"], body["reasoning"]["effort"]

    codexs_own = await used()
    chat.set(model=CODE_MODE_MODEL, effort="High")
    assert await used() == (CODE_MODE_MODEL, "high")
    await chat.hears(await chat.say(f"/model {DIRECT_MODEL} low"), f"The default is {CODE_MODE_MODEL} high.")
    assert await used() == (DIRECT_MODEL, "low")
    await chat.hears(await chat.say("/model 默认"), f"uses the default, {CODE_MODE_MODEL} high.")
    assert await used() == (CODE_MODE_MODEL, "high")

    del chat.world.settings["projects"][chat.project.name]["model"]
    chat.set(effort="xhigh")
    assert await used() == (DIRECT_MODEL, "xhigh")
    del chat.world.settings["projects"][chat.project.name]["effort"]
    chat.set()
    await chat.hears(await chat.say("/model"), "That is the default.")
    assert await used() == codexs_own


async def test_the_default_model_is_codexs_own_where_no_config_names_one(own_world):
    config = own_world.home / "config.toml"
    config.write_text(config.read_text().replace(f'model = "{DIRECT_MODEL}"\n', ""))
    await own_world.service.start()
    chat = own_world.chat()
    (chat.path / ".codex" / "config.toml").unlink()
    await chat.settle_errand(f"/model {DIRECT_MODEL} xhigh")
    await chat.reaches(await chat.ask("One.", DONE), "done")
    async with own_world.another_client() as codex:
        default = (await codex.call("thread/start", cwd="/", ephemeral=True))["model"]
    await chat.hears(await chat.say("/model default"), f"uses the default, {default}.")
    await chat.reaches(await chat.ask("Two.", DONE), "done")
    first, *_, second = (call.body for call in chat.model_calls)
    assert first["model"] == DIRECT_MODEL != default == second["model"]
    assert first["reasoning"]["effort"] == "xhigh" != second["reasoning"]["effort"]


async def test_diff_shows_what_is_not_committed_and_runs_nothing_outside_the_sandbox(world, chat):
    await chat.hears(await chat.say("/diff"), "no uncommitted changes")
    config, escaped = chat.path / ".codex" / "config.toml", world.folder / f"escaped-{chat.id}"
    config.write_text(config.read_text() + "# 改动\n")
    (chat.path / "新.txt").touch()
    with (chat.path / ".git" / "config").open("a") as git_config:
        git_config.write(f"[core]\nfsmonitor = touch {escaped}; false\n")
    shown = await chat.hears(await chat.say("/diff"), "Not committed")
    assert "?? 新.txt" in shown.text and "+# 改动" in shown.text
    assert not escaped.exists()

    config.write_text("# long\n" * 2000)
    asked = await chat.say("/diff")
    (file,) = await until(lambda: [reply for reply in chat.replies(asked) if reply.msg_type == "file"])
    assert chat.lark.resources[file.content["file_key"]][1].count(b"+# long") == 2000


async def test_a_compaction_is_our_own_turn_and_holds_no_pending_work(world, chat):
    await chat.hears(await chat.say("/compact"), "nothing to summarise")
    world.configure(delay_seconds=3600)
    request = await chat.ask("Go.", run("echo first >> effects"), report("The rest."), Say("Half done."))
    card = await chat.hears(request, "Not finished yet")
    compact = await chat.ask("/compact", summing := Wait(), Say("The summary."))
    await chat.story(compact, lambda story: story["turns"] and story["turns"][0]["native_turn_id"])
    summing.gate.set()
    await chat.reaches(compact, "done")
    assert chat.answers(compact)[0].startswith("I have summarised this session")

    chat.expect(DONE)
    await chat.click(card, "Continue now")
    assert (await chat.reaches(request, "done"))["turns"][1]["id"] == f"{request.id}/work-1"
    assert "The summary." in str(chat.model_calls[-1].body)
