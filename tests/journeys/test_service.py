"""Starting, stopping and restarting the service and its runtime."""

import signal
import socket

import psutil
import pytest
from alembic import command

from bot.admin import open_store
from bot.demo.model import Say, run
from bot.demo.service import DidNotStart
from storage import migrations
from storage.db.database import connect
from tests.journeys.steps import REPORT
from tests.journeys.world import until


async def refusal(world):
    """Why the service will not start. No runtime may be left behind."""
    with pytest.raises(DidNotStart) as error:
        await world.service.start()
    assert world.service.process.returncode == 1
    assert "Traceback" not in str(error.value)
    assert await world.service.runtime() is None
    return str(error.value)


async def test_a_second_serve_on_the_same_data_is_refused(world):
    second = await world.cli("serve")
    assert second.returncode == 1
    assert f"Another `carryon serve` (pid {world.service.process.pid})" in second.stderr
    assert await world.lark.check_url()


async def test_a_config_error_names_the_file_the_key_and_the_fix(own_world):
    own_world.settings["continuation"]["delay_secs"] = 1
    assert await refusal(own_world) == (
        f"{own_world.service.config_file}: continuation.delay_secs: unknown key; did you mean delay_seconds?"
    )


async def test_a_port_in_use_is_named(own_world):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        own_world.settings["server"]["listen"] = f"127.0.0.1:{taken.getsockname()[1]}"
        assert "Change server.listen" in await refusal(own_world)


async def test_nothing_runs_without_the_sandbox(own_world):
    help_text = "echo '--argv0 --perms --ro-bind-fd --as-pid-1'"
    fails = "echo 'bwrap: No permissions to create a new namespace' >&2; exit 1"
    own_world.put_on_path(
        "bwrap", f'case "$1" in --help) {help_text};; --version) echo bubblewrap 0.11.0;; *) {fails};; esac'
    )
    said = await refusal(own_world)
    assert "The sandbox cannot start" in said and "No permissions" in said and "user namespaces" in said


async def test_nothing_runs_without_the_witness(own_world):
    own_world.put_on_path("mktemp", "echo 'mktemp: No space left on device' >&2; exit 1")
    said = await refusal(own_world)
    assert "The witness cannot start" in said and "No space left" in said


async def test_a_codex_config_that_codex_rejects_is_named(own_world):
    (own_world.home / "config.toml").write_text("model = 7\n")
    assert f"{own_world.home}/config.toml" in await refusal(own_world)


async def test_an_idle_runtime_is_stopped_and_the_thread_is_resumed_later(own_world):
    await own_world.service.start()
    chat = own_world.chat("code")
    first = await chat.ask("Remember me.", run("true"), Say("Noted."))
    await chat.reaches(first, "done")
    runtime = psutil.Process((await own_world.service.runtime()).pid)
    tree = [runtime, *runtime.children(recursive=True)]
    assert "has been stopped" in await own_world.service.stop(signal.SIGINT)
    assert [process for process in tree if process.is_running() and process.status() != "zombie"] == []
    assert (await own_world.cli("audit", "show", first.id)).stdout.startswith(f"{first.id}: done")

    await own_world.service.start()
    assert await chat.lark.redeliver(first.id) == 200
    second = await chat.ask("Who am I?", run(f"cat {own_world.service.config_file} || true"), *REPORT)
    chat.expect(Say("All done."))
    await chat.reaches(second, "done")
    assert len(chat.project.threads) == 1
    assert len(chat.prompts) == 3
    assert "Permission denied" in chat.model_calls[-1].outputs[1]


@pytest.mark.parametrize("how", [signal.SIGTERM, signal.SIGKILL], ids=["SIGTERM", "SIGKILL"])
async def test_a_turn_outlives_carryon_and_is_continued_once(own_world, how):
    await own_world.service.start()
    chat = own_world.chat()
    request, gate = await chat.begin("Go.", then=[run("echo first >> effects"), *REPORT])
    chat.expect(run("echo second >> effects"), Say("All done."))
    last_words = await own_world.service.stop(how)
    assert how is signal.SIGKILL or "keeps running for a running turn" in last_words
    gate.set()
    await until(lambda: chat.read("effects"))

    await own_world.service.start()
    await chat.reaches(request, "done")
    assert chat.read("effects") == "first\nsecond\n"
    assert chat.answers(request) == ["Half done.", "All done."]
    assert len(own_world.log("runtime_started")) == 1


async def test_a_thread_that_cannot_be_resumed_is_reported_not_replaced(own_world):
    await own_world.service.start()
    chat = own_world.chat()
    await chat.reaches(await chat.ask("One.", Say("Done.")), "done")
    await own_world.kill_runtime()
    for rollout in (own_world.home / "sessions").rglob("*.jsonl"):
        rollout.unlink()

    request = await chat.say("Two.")
    await chat.hears(request, "cannot open this session")
    assert ((await chat.audit(request))["state"], chat.prompts) == ("failed", ["One."])
    await chat.say("/new")
    await chat.reaches(await chat.ask("Three.", Say("Done.")), "done")


async def test_a_providers_key_reaches_codex_but_not_its_commands(own_world):
    config = own_world.home / "config.toml"
    config.write_text(config.read_text().replace('name = "scripted"', 'name = "scripted"\nenv_key = "PROVIDER_KEY"'))
    own_world.service.env["PROVIDER_KEY"] = "the-providers-key"
    await own_world.service.start()
    chat = own_world.chat()
    look = run(f"env; grep -r the-providers- {own_world.home}/shell_snapshots; true")
    await chat.reaches(await chat.ask("Go.", look, Say("Done.")), "done")  # Codex fails the turn without the key
    output = chat.model_calls[-1].outputs[-1]
    assert "PATH=" in output and "the-providers-key" not in output


async def test_a_command_does_not_upgrade_the_records_under_an_earlier_releases_service(own_world):
    store = own_world.service.store
    own_world.service.save()
    with open_store.sole_owner(store.data_dir):
        with connect(store.database_file).execution_options(writes=True).begin() as connection:
            command.upgrade(migrations.alembic_config(connection), "0001")
        assert "of an earlier release" in (await own_world.cli("audit", "list")).stderr
        assert own_world.rows("SELECT * FROM alembic_version") == [("0001",)]
    assert (await own_world.cli("audit", "list")).returncode == 0
