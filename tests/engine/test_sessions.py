"""The queue, corrections, and choosing the project and the session."""

from bot.demo.model import run
from tests.journeys.steps import DONE


async def test_the_queue_is_listed_and_one_request_dropped(chat):
    await chat.hears(await chat.say("/queue"), "Nothing is queued")
    await chat.begin("Running.")
    queued = [await chat.say(text) for text in ("One.", "Two.", "Three.")]
    for request, ahead in zip(queued, ("the task before it", "2 earlier tasks", "3 earlier tasks"), strict=True):
        assert ahead in (await chat.receipt(request)).text
    lines = (await chat.hears(await chat.say("/queue"), "Waiting")).text.splitlines()[1:]
    assert [line.split()[1] for line in lines] == ["One.", "Two.", "Three."]
    await chat.hears(await chat.say(f"/queue drop {lines[1].split('.')[0]}"), "Stopped:\n• Two.")
    await chat.hears(await chat.say("/queue clear"), "Stopped:\n• One.\n• Three.")
    await chat.hears(await chat.say("/stop"), "Stopped:\n• Running.")


async def test_project_and_sessions_switch_and_new_stays_on_the_project(world, chat):
    other, foreign = world.chat(), world.chat()
    other.grant_to(other.user, chat.user)
    await chat.reaches(await chat.ask("Remember me.", DONE), "done")
    await chat.hears(await chat.say("/sessions 99999"), "No session here has that number")
    await chat.hears(await chat.say("/project"), f"• {chat.project.name} (current)\n• {other.project.name}")
    await chat.hears(await chat.say(f"/project {foreign.project.name}"), "no project of that name")
    await chat.hears(await chat.say(f"/project {other.project.name.upper()}"), "New session, on")
    await chat.hears(await chat.say("/status"), other.project.name)
    await chat.say("/new")
    other.expect(run("touch here"), DONE)
    await chat.reaches(await chat.say("Over there."), "done")
    assert other.read("here") == ""

    newest, oldest = (await chat.hears(await chat.say("/sessions"), "Sessions here")).text.splitlines()[1:]
    assert newest.endswith("Over there. (current)") and oldest.endswith("Remember me.")
    await other.hears(await other.say(f"/sessions {oldest.split('.')[0]}"), "no session here")
    await chat.hears(await chat.say(f"/sessions {oldest.split('.')[0]}"), "Back in the session")
    await chat.reaches(await chat.ask("Who am I?", DONE), "done")
    assert (len(chat.project.threads), "Remember me." in str(chat.model_calls[-1].body)) == (1, True)


async def test_a_command_that_arrives_late_ends_nothing_that_was_sent_after_it(chat):
    stop, new = [await chat.say(command, notify=False) for command in ("/stop", "/new")]
    chat.lark.advance(1)
    request, gate = await chat.begin("Sent afterwards.", then=[DONE])
    for late, words in ((stop, "no running or waiting task"), (new, "would have stopped a newer task")):
        await chat.lark.redeliver(late.id)
        await chat.hears(late, words)
    gate.set()
    await chat.reaches(request, "done")


async def test_a_correction_needs_words_alone_and_a_grant_for_the_project(world, chat):
    world.chat().grant["users"].append(chat.user)
    await chat.begin("Go.")
    await chat.hears(await chat.say("/steer"), "what follows /steer,")
    rows = [[{"tag": "text", "text": "/steer Like this:"}, {"tag": "img", "image_key": "img_1"}]]
    await chat.hears(await chat.post("post", {"content": rows}), "can only be text")
    chat.revoke()
    await chat.hears(await chat.say("/steer Use tabs."), "Only the person")
    await chat.hears(await chat.say("/stop"), "Stopped")
