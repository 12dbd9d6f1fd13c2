"""Triggers and `carryon send`, through the real service and Codex."""

import asyncio
import json
import os
import re
import signal
import tomllib
from asyncio.subprocess import PIPE
from pathlib import Path

from bot.demo.lark import Fault
from bot.demo.model import Fail, Say, Wait, escalated, run
from bot.runs.triggers import CALLS_IN_WINDOW
from tests.journeys import launcher
from tests.journeys.steps import BLOCKED, DONE, REPORT
from tests.journeys.world import World
from tests.support import triggers
from tests.support.triggers import PING, SECRET, Hook, card_of, from_github, from_gitlab, from_script
from tests.waiting import until

PAGE = (Path(__file__).parents[2] / "docs" / "automation.md").read_text("utf-8")
EFFECT = run("echo once >> effects")


def send(world, chat, *words, typed=""):
    where = ["--project", chat.project.name, "--chat", chat.id, "--config", world.service.config_file]
    return launcher.run(["send", *words, *where], world.service.env, typed)


def filter_for(sender):
    return tomllib.loads(re.search(rf"\| {sender} \|.*`(filter = .*)`", PAGE)[1])["filter"]


async def test_the_pasted_hook_runs_once_in_a_session_that_a_reply_reaches(world, tmp_path):
    chat = world.chat(group=True)
    (pasted,) = tomllib.loads(re.search(r"```toml\n(.*?)```", PAGE, re.DOTALL)[1])["triggers"]
    hook = Hook(chat, **pasted | {"project": chat.project.name, "chat": chat.id, "owner": chat.user, "secret": SECRET})
    (tmp_path / "build.log").write_text("passed\n" * 10_000 + "FAILED test_export\n")
    env = {"CARRYON_URL": hook.url().removesuffix("/triggers/ci"), "TRIGGER_SECRET": SECRET, "BUILD_ID": "41"}

    async def job():
        command, variables = re.search(r"```sh\n(.*?)```", PAGE, re.DOTALL)[1], env | {"PATH": os.environ["PATH"]}
        shell = await asyncio.create_subprocess_shell(command, cwd=tmp_path, env=variables, stdout=PIPE)
        return json.loads((await shell.communicate())[0])

    body = f"{world.service.data_dir}-shared/projects/*/files/*/body.txt"
    chat.expect(run(f"tail -1 {body} >> effects"), *REPORT)
    chat.expect(Say("The export test failed."))
    first, second = await job(), await job()
    card = await card_of(world, first["id"])
    await chat.reaches(card, "done")
    assert (second, chat.read("effects")) == (first | {"duplicate": True}, "FAILED test_export\n")
    assert chat.prompts[0].startswith(pasted["prompt"]) and chat.answers(card)[-1] == "The export test failed."
    story = json.loads((await world.cli("audit", "show", first["id"], "--json")).stdout)
    assert (story["run"]["name"], [it["id"] for it in story["turns"]]) == ("ci", [card.id, f"{card.id}/work-1"])

    await chat.done("Something else.")
    await chat.done("Which test?", thread_id=card.thread_id)
    threads = [call.thread_id for call in chat.model_calls]
    assert threads[0] == threads[-1] != threads[-2]


async def test_github_starts_a_goal_for_failed_builds_only_and_its_owner_approves_and_continues(world, chat):
    hook = Hook(chat, filter=filter_for("GitHub"), goal=True)
    for ignored in (from_github(PING, "ping"), from_github(triggers.workflow_run("success"))):
        assert (await hook.call(ignored))[0] == 200
    call = from_github(triggers.workflow_run(message="<at id=all></at>"), form=True)
    card = await hook.start(escalated("echo once >> effects"), *BLOCKED, call=call)
    await chat.click(await chat.hears(card, "Run this command?"), "Allow")
    await chat.hears(card, "Unfinished: needs you")
    await chat.hears(await chat.say("/status", thread_id=card.thread_id), triggers.PROMPT)
    await chat.done("/continue", thread_id=card.thread_id)
    assert (await chat.audit(card))["goal"] and "<at id=all>" in chat.prompts[0]
    assert (chat.read("effects"), hook.cards, card.mentions) == ("once\n", [card], [])


async def test_gitlabs_run_in_a_topic_group_is_ended_by_a_recall_or_a_stop_or_a_revocation(world):
    chat = world.chat(group=True)
    world.lark.topic_groups.add(chat.id)
    hook = Hook(chat, filter=filter_for("GitLab"))
    assert (await hook.call(from_gitlab(triggers.pipeline("running"))))[0] == 200
    for end in (lambda card: world.lark.recall(card.id), lambda card: chat.say("/stop", thread_id=card.thread_id)):
        card = await hook.start(pause := Wait(), EFFECT, DONE, call=from_gitlab(triggers.pipeline()))
        await until(pause.reached.is_set)
        await end(card)
        await chat.reaches(card, "stopped")
    chat.revoke()
    assert "may not use the project" in (await hook.start(call=from_gitlab(triggers.pipeline()))).text
    assert ([it["status"] for it in await hook.runs()], chat.read("effects")) == (
        ["failed", "stopped", "stopped"],
        None,
    )


async def test_with_the_long_connection_a_run_outlasts_kills_and_bad_calls_are_refused(own_world):
    world, chat = own_world, own_world.chat()
    world.settings["lark"]["transport"], hook = "websocket", Hook(chat)
    world.settings["server"] = {"listen": f"127.0.0.1:{(port := triggers.free_port())}"}
    url, call = f"http://127.0.0.1:{port}/triggers/{hook.table['name']}", from_github(triggers.workflow_run())
    await world.service.start()
    assert (await triggers.post(url, from_script(b"x" * (2**20 + 1))))[0] == 413
    wrong = [await triggers.post(it, from_script(secret="wrong")) for it in [url, url + "x"] * CALLS_IN_WINDOW]
    assert wrong[0] == wrong[1] == (401, {"error": "refused"}) and 429 in [status for status, _ in wrong]
    assert world.rows("SELECT * FROM runs") == []

    world.lark.inject(Fault("create", after=True, gate=asyncio.Event()))
    chat.expect(EFFECT, DONE)
    status, answer = await triggers.post(url, call)
    card = await card_of(world, answer["id"])
    await world.restart()
    assert (status, await triggers.post(url, call)) == (202, (202, answer | {"duplicate": True}))
    await chat.reaches(card, "done")
    assert (hook.cards, chat.read("effects")) == ([card], "once\n") and SECRET not in world.service.log.read_text()

    pause = Wait()
    chat.expect(pause, DONE)
    waiting = asyncio.create_task(send(world, chat, "Go.", "--wait"))
    await until(pause.reached.is_set)
    await world.service.stop(signal.SIGKILL)
    refused = await send(world, chat, "Go.")
    assert refused.returncode == 1 and "No service is running" in refused.stderr
    pause.gate.set()
    await world.service.start()
    assert ((await waiting).stdout, (await waiting).returncode) == ("Done.\n", 0)
    await world.check_records()


async def test_send_follows_the_continuation_and_its_exit_code_tells_how_it_ended(world, chat):
    triggers.introduce(chat)
    chat.set(network=True)
    chat.expect(run(f"ls {world.service.data_dir}/send.sock || echo hidden >> effects"), *REPORT)
    chat.expect(Say("All done."))
    done = await send(world, chat, "--wait", "--key", "release", typed="Tag the release.\n")
    assert (done.returncode, done.stdout, chat.prompts[0]) == (0, "All done.\n", "Tag the release.")
    again = json.loads((await send(world, chat, "Tag the release.", "--wait", "--key", "release", "--json")).stdout)
    assert (again["status"], again["duplicate"], again["answers"]) == ("done", True, ["Half done.", "All done."])
    assert (chat.read("effects"), len(chat.prompts)) == ("hidden\n", 2)

    chat.expect(*BLOCKED)
    held = await send(world, chat, "Deploy.", "--wait", "--data", "-", typed="the notes")
    assert (held.returncode, held.stdout) == (3, "I need more.\n") and "is held (blocked)" in held.stderr
    assert '"body": "the notes"' in chat.prompts[-1]
    chat.expect(Fail(400))
    assert (await send(world, chat, "Fail.", "--wait")).returncode == 1
    chat.expect(pause := Wait(), DONE)
    late = await send(world, chat, "Take your time.", "--timeout", "0.2", "--json")
    pause.gate.set()
    assert late.returncode == 5
    await chat.reaches(await card_of(world, json.loads(late.stdout)["id"]), "done")


async def test_any_host_takes_a_call_and_the_projects_host_runs_it_once(postgres):
    async with World.on_postgres(postgres) as world:
        a, b = world.service, await world.instance("b")
        hook, call = Hook(chat := world.chat(host="b")), from_gitlab(triggers.pipeline())
        await asyncio.gather(a.start(), b.start())
        chat.expect(EFFECT, DONE)
        (run_id,) = set(await asyncio.gather(*(hook.order(call, service=it) for it in (a, b, a, b))))
        assert (await chat.reaches(await card_of(world, run_id), "done"))["host"] == "b"
        chat.expect(DONE)
        assert (await send(world, chat, "Go.", "--wait")).stdout == "Done.\n"
        assert (chat.read("effects"), len(hook.cards)) == ("once\n", 1)
        await world.check_records()
