"""Several people, one repository."""

from bot.demo.model import Say, Tool, escalated, patch, report, run
from tests.journeys.chat import git
from tests.journeys.images import png
from tests.journeys.steps import DONE
from tests.journeys.world import until


async def test_with_worktrees_sessions_work_at_once_and_unsaved_work_is_never_removed(own_world):
    world = own_world  # the shared one would have a hundred threads to unload
    await world.service.start()
    saved = world.chat(worktrees=True)
    unsaved = world.chat(project=saved.project)
    await saved.hears(await saved.say("/diff"), "no uncommitted changes")
    commit = run("echo saved > file && git add file && git commit -qm Saved")
    first, gate = await saved.begin("Commit.", commit, then=[report("The rest."), Say("Half done.")])
    await unsaved.reaches(await unsaved.ask("Draft.", run("echo unsaved > file"), DONE), "done")
    nested = world.chat(project=saved.project)
    inner = "git init -q lib && git -C lib -c user.name=T -c user.email=t@example.invalid commit -qm One --allow-empty"
    nest = run(f"{inner} && echo nested > file && git add -A && git commit -qm Nested")
    await nested.reaches(await nested.ask("Nest.", nest, DONE), "done")
    saved.expect(DONE)
    gate.set()
    await saved.reaches(first, "done")
    folders = {(folder / "file").read_text().strip(): folder for folder in saved.project.folders[1:]}
    assert (sorted(folders), saved.read("file")) == (["nested", "saved", "unsaved"], None)
    await unsaved.hears(await unsaved.say("/diff"), "?? file")

    await saved.hears(await saved.say("/status"), f"Branch: carryon/{folders['saved'].name}")
    for chat in (nested, unsaved, saved):
        await chat.hears(await chat.say("/new"), "did not commit stays in")
    world.deadlines(idle_thread=1)
    await until(lambda: not folders["saved"].exists())
    world.deadlines(idle_thread=3600)
    assert (folders["unsaved"] / "file").exists() and (folders["nested"] / "lib" / ".git").exists()
    assert git(saved.path, "show", f"carryon/{folders['saved'].name}:file") == "saved"

    number = (await saved.hears(await saved.say("/sessions"), "Commit.")).text.splitlines()[1].split(".")[0]
    await saved.say(f"/sessions {number}")
    await saved.reaches(await saved.ask("Still there?", run("cat file"), DONE), "done")
    assert saved.model_calls[-1].outputs[-1].endswith("saved\n")


async def test_the_receipt_names_a_holder_whose_turn_is_still_being_prepared(proxied):
    first = proxied.chat()
    second = proxied.chat(project=first.project)
    opening = proxied.proxy.spoil("thread/start", "hold", times=1)
    await first.ask("One.", DONE)
    await until(lambda: opening.hits)
    waiting = await second.ask("Two.", DONE)
    assert (await second.receipt(waiting)).content["body"]["elements"][-1]["user_id"] == first.user
    opening.gate.set()
    await second.reaches(waiting, "done")
    assert first.prompts == ["One.", "Two."]


async def test_an_ask_cannot_write_and_is_answered_while_a_colleague_has_the_folder(world, either):
    writer = world.chat(project=either.project)
    task, gate = await writer.begin("Write.", run("echo draft > file"), then=[report("The rest."), Say("Half done.")])
    tries = [run("cat file; echo asked > file; git commit --allow-empty -m Asked"), escalated("touch out")]
    either.expect(*tries, patch("*** Add File: new\n+x"), Say("A draft."))
    quoted = await either.say("The build is red.", notify=False)
    rows = [[{"tag": "text", "text": "/ask Why?"}, {"tag": "img", "image_key": world.lark.upload("img", png(3))}]]
    await either.reaches(asked := await either.post("post", {"content": rows}, quoting=quoted.id), "done")
    assert all(it in str(either.model_calls[-1].body) for it in ("input_image", "The build is red."))
    assert "draft" in either.model_calls[-1].outputs[0] and "Read-only file system" in either.model_calls[-1].outputs[0]
    assert [reply.text for reply in world.lark.replies_to(asked.id)] == ["A draft."]
    assert [either.read(name) for name in ("file", "out", "new")] == ["draft\n", None, None]
    assert git(either.path, "log", "--format=%s") == "Start"

    writer.expect(DONE)
    gate.set()
    assert len((await writer.reaches(task, "done"))["turns"]) == 2
    await either.reaches(await either.ask("Now write.", run("echo mine > file"), DONE), "done")
    assert either.read("file") == "mine\n"


async def test_a_path_that_was_opened_for_the_session_is_closed_to_an_ask(world, chat):
    (outside := world.folder / f"outside-{chat.id}").mkdir()
    wanted = Tool("request_permissions", {"permissions": {"file_system": {"write": [str(outside)]}}})
    request = await chat.ask("Go.", wanted, run(f"touch {outside}/allowed"), DONE)
    await chat.click(await chat.hears(request, "more access?"), "Allow for this session")
    await chat.reaches(request, "done")
    await chat.reaches(await chat.ask("/ask Why?", run(f"touch {outside}/asked; true"), DONE), "done")
    assert [path.name for path in outside.iterdir()] == ["allowed"]
