"""/ask only reads, so it waits for no folder and is in nobody's way."""

from bot.demo.model import Fail, Say, report, run
from tests.engine.test_holds import reported
from tests.engine.test_joining import image
from tests.engine.test_materials import came_with, widths_seen
from tests.journeys.chat import git
from tests.journeys.images import png
from tests.journeys.steps import DONE

ANSWER = Say("Because.")


async def test_a_writer_does_not_wait_for_an_ask(world, chat):
    writer = world.chat(project=chat.project)
    asked, gate = await chat.begin("/ask Why?", then=[ANSWER])
    task = await writer.ask("Change it.", run("touch changed"), DONE)
    await writer.reaches(task, "done")
    gate.set()
    await chat.reaches(asked, "done")
    assert [reply.text for reply in chat.lark.replies_to(task.id)] == ["Done."]
    assert (chat.prompts, chat.conversions) == (["Why?", "Change it."], [])


async def test_it_goes_before_its_sessions_requests_that_wait_for_the_folder(world, chat):
    holder = world.chat(project=chat.project)
    _, gate = await holder.begin("One.", then=[DONE])
    await chat.receipt(waiting := await chat.say("Two."))
    asked = await chat.ask("/ask为什么？", ANSWER)
    await chat.reaches(asked, "done")
    assert [reply.text for reply in chat.lark.replies_to(asked.id)] == ["Because."]
    chat.expect(DONE)
    gate.set()
    await chat.reaches(waiting, "done")
    assert chat.prompts == ["One.", "为什么？", "Two."]


async def test_it_keeps_its_place_while_the_folder_is_its_sessions(chat):
    _, gate = await chat.begin("One.", then=[DONE])
    await chat.ask("Two.", DONE)
    await chat.receipt(asked := await chat.ask("/ask Did it work?", ANSWER))
    gate.set()
    await chat.reaches(asked, "done")
    assert chat.prompts == ["One.", "Two.", "Did it work?"]


async def test_one_that_the_provider_cut_off_goes_on_without_the_folder(world, chat):
    holder = world.chat(project=chat.project)
    held, gate = await holder.begin("One.", then=[DONE])
    chat.expect(run("ls"), Fail(500))
    await chat.reaches(await chat.ask("/ask Why?", ANSWER), "done")
    gate.set()
    await holder.reaches(held, "done")


async def test_it_leaves_no_remaining_work_and_needs_a_question(chat):
    story = await chat.reaches(await chat.ask("/ask Why?", report("Fix it."), ANSWER), "done")
    assert (len(story["turns"]), story["decisions"]) == (1, [])
    await chat.hears(await chat.say("/ask"), "/ask")
    assert len(chat.prompts) == 1


async def test_it_takes_images_and_quotes(chat):
    earlier = await chat.ask("The build is red.", DONE)
    await chat.reaches(earlier, "done")
    rows = [
        [{"tag": "text", "text": "/ask What is this?"}],
        [{"tag": "img", "image_key": chat.lark.upload("img", png(3))}],
    ]
    await chat.reaches(await chat.post("post", {"title": "", "content": rows}, ANSWER, quoting=earlier.id), "done")
    assert chat.prompts[1].startswith("What is this?\n[image]") and widths_seen(chat) == [3]
    assert "The build is red." in str(came_with(chat.prompts[1]))


async def test_an_image_that_was_sent_just_before_it_is_part_of_the_question(world, chat):
    world.configure_chat(join_seconds=300)
    _, gate = await world.chat(project=chat.project).begin("One.", then=[DONE])
    shown = await image(chat, 2)
    asked = await chat.ask("/ask What is this?", run("touch changed"), ANSWER)
    assert (await chat.reaches(asked, "done"))["messages"] == [shown.id, asked.id]
    assert chat.prompts[1].startswith("What is this?") and (widths_seen(chat), chat.read("changed")) == ([2], None)
    gate.set()


async def test_whatever_fails_in_it_holds_no_work_of_its_session(chat):
    chat.set(failed_commands="strict", network=True)
    request, gate, _ = await reported(chat)
    await chat.reaches(await chat.ask("/ask Why?", run("exit 127"), Fail(400)), "failed")
    chat.expect(DONE)
    gate.set()
    story = await chat.reaches(request, "done")
    assert [it["why"] for it in story["decisions"][-1]["evidence"]["readback"]["excuses"]] == ["only_asked"]


async def test_a_commit_by_hand_during_it_still_holds_the_work(chat):
    request, source, _ = await reported(chat)
    asked, gate = await chat.begin("/ask Why?", then=[ANSWER])
    git(chat.path, "commit", "--allow-empty", "-m", "By hand")
    gate.set()
    await chat.reaches(asked, "done")
    source.set()
    await chat.held(request, "workspace_changed")
