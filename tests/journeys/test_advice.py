"""Each failure is brought about, its advice is followed, and then the request works."""

import asyncio
import importlib
import json
import shutil
import socket
import subprocess

import pytest

from bot.demo.lark import Fault
from bot.demo.model import CODE_MODE_MODEL, DIRECT_MODEL, Fail, Say
from bot.words import Words
from core.agents import registry
from storage.states import Failure
from tests.journeys import codex_home
from tests.journeys.chat import git
from tests.journeys.images import png
from tests.journeys.steps import DONE, SERVER, limit
from tests.journeys.world import ADMIN

FOLLOWED = {
    Failure.HISTORY_LOST: "journeys.test_lost_history.test_the_request_ends_with_its_answer_and_a_way_on",
    Failure.THREAD_UNAVAILABLE: "journeys.test_service.test_a_thread_that_cannot_be_resumed_is_reported_not_replaced",
    Failure.THREAD_HELD: (
        "journeys.test_branches.test_after_handoff_a_second_codex_resumes_the_thread_and_a_message_takes_it_back"
    ),
    Failure.PROJECT_MOVED: (
        "journeys.test_hosts.test_each_host_runs_its_own_projects_and_one_that_is_away_is_waited_for"
    ),
    Failure.PERSON_TOKENS: "engine.test_usage.test_a_person_at_the_limit_is_refused_until_the_next_day",
    Failure.TRIGGER_TOKENS: "engine.test_usage.test_a_trigger_has_a_limit_of_its_own",
    **dict.fromkeys(
        (Failure.BASE_BRANCH, Failure.SET_UP),
        "journeys.test_set_up.test_a_worktree_starts_from_the_branch_and_installs_from_the_projects_hosts",
    ),
    Failure.INTERNAL: "engine.test_giving_up.test_a_request_that_cannot_start_fails_and_the_next_one_runs",
}
"""These need a set-up that another test has. `follows` adds the tests of this module."""

REVIEW = json.dumps({"verdict": "approve", "findings": []})


def follows(*causes):
    def register(test):
        FOLLOWED.update(dict.fromkeys(causes, f"journeys.test_advice.{test.__name__}"))
        return test

    return register


def test_the_advice_for_every_failure_is_followed_by_a_test():
    assert set(FOLLOWED) == set(Failure)
    for module, _, name in (path.rpartition(".") for path in FOLLOWED.values()):
        assert hasattr(importlib.import_module(f"tests.{module}"), name)


async def advised(chat, cause, request):
    return await chat.hears(request, Words.of("en").about(registry.label(chat.agent))(f"failure.{cause}"))


async def works(chat):
    request = await chat.ask("Go.", DONE)
    await chat.hears(request, "Done.")
    await chat.reaches(request, "done")


@pytest.fixture
def provider(world):
    yield world.model
    world.model.objection = lambda _: None


def objects_to(provider, chat, failure, when=lambda _: True):
    def objection(call):
        ours = call.thread_id in chat.project.threads or f"<cwd>{chat.path}<" in json.dumps(call.body)
        return failure if ours and when(call) else None

    provider.objection = objection


@follows(Failure.RATE_LIMIT, Failure.USAGE_LIMIT, Failure.PROVIDER, Failure.OTHER)
@pytest.mark.parametrize(
    ("cause", "failure"),
    [
        (Failure.RATE_LIMIT, Fail(429)),
        (Failure.USAGE_LIMIT, limit()),
        (Failure.PROVIDER, Fail(500)),
        (Failure.OTHER, Fail(400, {"message": "An odd complaint."})),
    ],
)
async def test_sending_it_again_later(regular, cause, failure):
    regular.world.configure(wait_for_provider=False)
    await advised(regular, cause, await regular.ask("Go.", failure))
    await works(regular)


async def test_starting_afresh_when_it_fails_in_the_same_way(provider, chat):
    objects_to(provider, chat, Fail(400, {"message": "Not allowed."}), lambda call: "Rude." in json.dumps(call.body))
    await advised(chat, Failure.OTHER, await chat.say("Rude."))
    await advised(chat, Failure.OTHER, await chat.say("Go."))
    await chat.hears(await chat.say("/new"), "New session")
    await works(chat)


@follows(Failure.IMAGE_REFUSED)
async def test_leaving_a_refused_image_behind(provider, chat):
    def has_an_image(call):
        return call.body["model"] == DIRECT_MODEL and "input_image" in json.dumps(call.body["input"])

    objects_to(provider, chat, Fail(400, {"message": "unknown variant `image_url`, expected `text`"}), has_an_image)
    image = {"image_key": chat.lark.upload("img", png(2))}
    request = await chat.post("image", image)
    await chat.reaches(request, "failed")
    assert "/new" in (await chat.hears(request, "image_url")).text
    await advised(chat, Failure.IMAGE_REFUSED, await chat.say("Only words."))
    await chat.hears(await chat.say("/new"), "New session")
    await works(chat)
    await chat.hears(await chat.say("/new"), "New session")
    await chat.settle_errand(f"/model {CODE_MODE_MODEL}")
    await chat.reaches(await chat.post("image", image, DONE), "done")


@follows(Failure.UNKNOWN_MODEL)
async def test_choosing_another_model(provider, chat):
    gone = Fail(404, {"code": "model_not_found", "message": "No such model."})
    objects_to(provider, chat, gone, lambda call: call.body["model"] == DIRECT_MODEL)
    await advised(chat, Failure.UNKNOWN_MODEL, await chat.say("Go."))
    await chat.settle_errand(f"/model {CODE_MODE_MODEL}")
    await advised(chat, Failure.UNKNOWN_MODEL, await chat.say("Go."))  # Codex calls the old model once more.
    await chat.hears(await chat.say("/new"), "New session")
    await chat.settle_errand(f"/model {CODE_MODE_MODEL}")
    await works(chat)


@follows(Failure.CONTEXT_FULL)
@pytest.mark.parametrize("status", [200, 400], ids=["in the stream", "as a status"])
async def test_compacting_or_else_starting_afresh(provider, chat, status):
    await chat.reaches(await chat.ask("Write.", Say("Very long.")), "done")
    full = Fail(status, {"code": "context_length_exceeded", "message": "Too long."})
    objects_to(provider, chat, full, lambda call: "Very long." in json.dumps(call.body))
    await advised(chat, Failure.CONTEXT_FULL, await chat.say("Go."))
    compaction = await chat.ask("/compact", Say("A summary."))
    if status == 200:
        await chat.hears(compaction, "summarised this session")
    else:  # Codex shortens what it summarises only when it recognises the error.
        await advised(chat, Failure.CONTEXT_FULL, compaction)
        await chat.hears(await chat.say("/new"), "New session")
    chat.project.scripts.clear()
    await works(chat)


@follows(Failure.LOGIN)
async def test_logging_in(own_world):
    codex_home.use_login(own_world)
    own_world.model.objection = lambda call: None if call.headers.get("Authorization") == "Bearer new" else Fail(401)
    await own_world.service.start()
    await advised(chat := own_world.chat(), Failure.LOGIN, await chat.say("Go."))
    command = own_world.service.command("login", "--with-api-key")
    ran = await asyncio.to_thread(subprocess.run, command, input=b"new", env=own_world.service.env, capture_output=True)
    assert ran.returncode == 0, ran.stderr
    await works(chat)


async def test_restarting_carryon_with_a_corrected_variable(own_world):
    codex_home.set_provider(own_world, env_key="PROVIDER_KEY")
    own_world.model.objection = lambda call: None if call.headers.get("Authorization") == "Bearer new" else Fail(401)
    own_world.service.env["PROVIDER_KEY"] = "old"
    await own_world.service.start()
    chat = own_world.chat()
    request = await chat.ask("Serve.", SERVER, DONE)
    await advised(chat, Failure.LOGIN, request)
    own_world.service.env["PROVIDER_KEY"] = "new"
    await own_world.restart()
    await chat.reaches(await chat.say("Serve."), "done")

    own_world.service.env["PROVIDER_KEY"] = "newer"
    own_world.model.objection = lambda call: None if call.headers.get("Authorization") == "Bearer newer" else Fail(401)
    await own_world.restart()
    await advised(chat, Failure.LOGIN, await chat.say("Go."))  # The server keeps the old Codex alive.
    await chat.hears(await chat.say("/restart", sender=ADMIN), "Codex was restarted")
    await works(chat)


@follows(Failure.UNREACHABLE, Failure.RUNTIME_UNAVAILABLE)
async def test_correcting_codexs_config(own_world):
    own_world.configure(wait_for_provider=False)
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        codex_home.set_provider(own_world, base_url=f"http://127.0.0.1:{closed.getsockname()[1]}/v1")
        await own_world.service.start()
        await advised(chat := own_world.chat(), Failure.UNREACHABLE, await chat.say("Go."))
    codex_home.set_provider(own_world, base_url=own_world.model.url)
    await works(chat)

    codex_home.add_to_config(own_world, model_provider="mistyped")
    assert "`mistyped` not found" in (await advised(chat, Failure.RUNTIME_UNAVAILABLE, await chat.say("Go."))).text
    codex_home.add_to_config(own_world, model_provider="scripted")
    await works(chat)


@follows(Failure.INTERRUPTED)
async def test_sending_it_again_after_an_interrupt_from_outside(world, chat):
    request, _ = await chat.begin("Go.")
    async with world.another_client() as codex:
        await codex.call("turn/interrupt", threadId=chat.model_calls[-1].thread_id, turnId=chat.model_calls[-1].turn_id)
    await advised(chat, Failure.INTERRUPTED, request)
    await works(chat)


@follows(Failure.RUNTIME_LOST, Failure.SANDBOX)
async def test_continuing_on_a_new_codex_and_mending_the_sandbox(own_world):
    await own_world.service.start()
    request, _ = await (chat := own_world.chat()).begin("Go.")
    await own_world.kill_runtime()
    await advised(chat, Failure.RUNTIME_LOST, request)
    await chat.held(request, "owner_lost")
    await chat.reaches(await chat.ask("/continue", DONE), "done")

    shutil.rmtree(shared := own_world.folder / "data-shared")
    shared.write_text("A file is in the folder's place.")
    assert shared.name in (await advised(chat, Failure.SANDBOX, await chat.say("Go."))).text
    shared.unlink()
    await works(chat)


@follows(Failure.PROJECT_DISABLED)
async def test_bringing_the_projects_folder_back(world, chat):
    await works(chat)
    away = chat.path.rename(chat.path.with_suffix(".away"))
    world.service.save()
    await advised(chat, Failure.PROJECT_DISABLED, await chat.say("Go."))
    away.rename(chat.path)
    await works(chat)


@follows(Failure.REPOSITORY_UNREADABLE)
async def test_mending_the_repository(chat):
    written = (config := chat.path / ".git" / "config").read_text()
    config.write_text("[broken")
    await advised(chat, Failure.REPOSITORY_UNREADABLE, await chat.say("Go."))
    config.write_text(written)
    await works(chat)


@follows(Failure.WORKTREE)
async def test_making_a_first_commit_for_the_worktree(world):
    chat = world.chat(worktrees=True)
    git(chat.path, "checkout", "--quiet", "--orphan", "empty")
    await advised(chat, Failure.WORKTREE, await chat.say("Go."))
    git(chat.path, "commit", "--quiet", "--message", "First")
    await works(chat)


@follows(Failure.NO_REPOSITORY, Failure.NOTHING_TO_REVIEW, Failure.UNKNOWN_BASE)
async def test_naming_a_base_that_there_is_something_to_review_against(chat):
    shutil.rmtree(chat.path / ".git")
    await advised(chat, Failure.NO_REPOSITORY, await chat.say("/review"))
    git(chat.path, "init", "--quiet", "--initial-branch", "main")
    git(chat.path, "commit", "--quiet", "--allow-empty", "--message", "Start")
    git(chat.path, "checkout", "--quiet", "-b", "topic")
    git(chat.path, "add", ".")
    git(chat.path, "commit", "--quiet", "--message", "Work")
    await advised(chat, Failure.NOTHING_TO_REVIEW, await chat.say("/review"))
    await advised(chat, Failure.UNKNOWN_BASE, await chat.say("/review trunk"))
    chat.expect(Say("It is fine."))
    await chat.reaches(await chat.ask("/review main", Say(REVIEW)), "done")


@follows(Failure.GRANT_REVOKED)
async def test_asking_an_admin_for_the_grant(chat):
    _, gate = await chat.begin("First.", then=[DONE])
    await chat.receipt(queued := await chat.say("Go."))
    chat.revoke()
    gate.set()
    await advised(chat, Failure.GRANT_REVOKED, queued)
    chat.grant_to(chat.user)
    await works(chat)


@follows(Failure.SOURCE_UNREACHABLE)
async def test_sending_again_what_lark_does_not_return(world, chat):
    world.configure(patience_seconds=0.1)
    _, gate = await chat.begin("First.", then=[DONE])
    await chat.receipt(queued := await chat.say("Go."))
    chat.lark.inject(Fault("get", message_id=queued.id, status=500, times=1000))
    gate.set()
    await advised(chat, Failure.SOURCE_UNREACHABLE, queued)
    await works(chat)
