"""What people do on a phone, through the real service and Codex."""

from bot.demo.model import Say, Wait, escalated, report, run
from tests.journeys.images import png
from tests.journeys.steps import DONE, plan
from tests.waiting import until

PASS = "Add to the running task"


def user_messages(chat):
    return [item["content"] for item in chat.model_calls[-1].body["input"] if item.get("role") == "user"]


async def test_waiting_images_and_a_running_turns_plan_outlast_a_crash(own_world):
    own_world.settings["chat"]["join_seconds"] = 600
    chat, busy = own_world.chat(), own_world.chat()
    await own_world.service.start()
    _, gate = await busy.begin("Go.", plan(Fix="in_progress"), then=[run("touch later"), Wait()])
    await until(lambda: own_world.rows("SELECT 1 FROM turn_progress WHERE shown LIKE '%Fix%'"))
    images = [await chat.post("image", {"image_key": chat.lark.upload("img", png(width))}) for width in (1, 2)]
    await own_world.restart()
    await chat.lark.redeliver(images[1].id)
    words = await chat.ask("这两张图有什么不同？", DONE)
    story = await chat.reaches(words, "done")
    assert [await chat.audit(image) for image in images] == [await chat.audit(words)] * 2
    assert (len(story["turns"]), len(chat.prompts), chat.answers(words)) == (1, 1, ["Done."])
    assert [part["type"] for part in user_messages(chat)[-1]].count("input_image") == 2
    gate.set()
    await until(lambda: own_world.rows("SELECT 1 FROM turn_progress WHERE shown LIKE '%touch later%'"))
    await busy.hears(await busy.say("/status"), "▶️ Fix")
    await busy.hears(await busy.say("stop"), "Stopped:")
    await own_world.check_records()


async def test_a_queued_message_is_passed_to_the_running_turn_or_else_runs(world, either):
    async def pass_on(text):
        queued = await either.say(text)
        await either.click(await either.receipt(queued), PASS)
        await until(lambda: world.rows("SELECT 1 FROM errands WHERE done_at > 0 AND origin LIKE ?", f"%{queued.id}%"))
        return queued

    running, gate = await either.begin("Format it.", then=[run("true"), DONE])
    read = await pass_on("Use tabs.")
    gate.set()
    await either.reaches(running, "done")
    assert (await either.reaches(read, "passed_on"))["turns"] == []

    await either.ask("Wait.", run("touch begun; sleep 600", yield_time_ms=30_000))
    await until((either.path / "begun").exists)
    missed = await pass_on("Use spaces.")
    either.expect(DONE)
    await either.say("/暂停")
    await either.story(missed, lambda story: story["state"] in ("done", "passed_on"))
    await either.reaches(await either.ask("And now?", DONE), "done")
    assert [str(user_messages(either)).count(text) for text in ("Use tabs.", "Use spaces.")] == [1, 1]


async def test_bare_words_allow_continue_and_stop(chat):
    await chat.hears(await chat.say("/stauts"), "Did you mean /status?")
    request = await chat.ask(
        "Go.", escalated("touch allowed"), report("The rest.", blocked_on="A word."), Say("Stuck.")
    )
    await chat.hears(request, "Run this command?")
    await chat.say("好的！")
    await chat.held(request, "blocked")
    assert (chat.path / "allowed").exists()
    word, _ = await chat.begin("继续")
    assert "The rest." in chat.prompts[-1]
    await chat.hears(await chat.say("停"), "Stopped:")
    await chat.reaches(word, "stopped")
