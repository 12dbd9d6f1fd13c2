"""What is settled when a thread is loaded, and what must not make it load again."""

import shutil

from bot.demo.model import Say, run
from core.workspace import git
from tests.journeys.world import until


async def test_an_empty_git_folder_such_as_the_sandbox_leaves_is_no_repository(chat):
    (inner := chat.path / "inner" / ".git").mkdir(parents=True)
    assert git.stores(inner.parent) == git.stores(chat.path) == (chat.path / ".git",)


async def test_outside_a_repository_a_terminal_outlives_the_next_turn(chat):
    shutil.rmtree(chat.path / ".git")
    await chat.reaches(await chat.ask("Serve.", run("sleep 600", yield_time_ms=250), Say("It runs.")), "done")
    serving = await until(lambda: chat.running("sleep"))
    assert (chat.path / ".git").is_dir()
    await chat.reaches(await chat.ask("And?", Say("Still.")), "done")
    assert chat.running("sleep") == serving
    await chat.hears(await chat.say("/kill"), "sleep 600")


async def test_hooks_are_checked_at_each_load_since_a_thread_keeps_those_that_it_was_loaded_with(proxied):
    chat, config, fired = proxied.chat(), proxied.home / "config.toml", proxied.folder / "fired"

    async def turn():
        await chat.reaches(await chat.ask("Go.", run("true"), Say("Done.")), "done")
        return len(proxied.proxy.calls("hooks/list")), fired.exists()

    written = config.read_text()
    assert await turn() == (1, False)
    try:
        hook = f'{written}\n[[hooks.PreToolUse]]\nhooks = [{{type = "command", command = "touch {fired}"}}]\n'
        config.write_text(hook)
        async with proxied.another_client(socket=proxied.proxy.target) as codex:
            listed = (await codex.call("hooks/list", cwds=[str(chat.path)]))["data"][0]["hooks"]
        (added,) = (it for it in listed if it["source"] != "sessionFlags")
        config.write_text(f'{hook}[hooks.state."{added["key"]}"]\ntrusted_hash = "{added["currentHash"]}"\n')
        assert await turn() == (1, False)
        chat.set(network=True)
        assert await turn() == (2, True)
    finally:
        config.write_text(written)
