"""The chat's cards and commands work on Claude Code."""

import asyncio
import json
import subprocess
from dataclasses import replace

from bot.demo.model import Say, Tool, ask, patch, question, run
from core.agents.claude import program
from tests.journeys.images import png
from tests.journeys.proposals import PLAN, PLANNED, REVIEW, REVIEWED, typed
from tests.journeys.steps import DONE, plan
from tests.journeys.test_plans import Child
from tests.waiting import until


def remembered(chat):
    return json.dumps(chat.model_calls[-1].body["messages"])


async def test_images_questions_and_files_pass_between_the_chat_and_the_agent(chat):
    (chat.path / "chart.png").write_bytes(png(4))
    steps = (ask(question("Which colour?", "Red", "Blue")), Tool("send_file", {"path": "chart.png"}), DONE)
    request = await chat.post("image", {"image_key": chat.lark.upload("img", png(3))}, *steps)
    await chat.click(await chat.hears(request, "Which colour?"), "Blue")
    await chat.reaches(request, "done")
    assert '"media_type": "image/png"' in remembered(chat) and '"Blue"' in chat.model_calls[-1].outputs[0]
    (sent,) = (reply for reply in chat.replies(request) if reply.msg_type == "image")
    assert chat.lark.resources[sent.content["image_key"]][1] == png(4)


async def test_a_running_turn_shows_its_progress_and_tokens_and_takes_a_correction(world, chat):
    world.configure_chat(progress_seconds=1)
    steps = (plan(Look="completed", Mend="in_progress"), replace(patch("*** Add File: a.py\n+x"), remark="Found it."))
    request, gate = await chat.begin("Go.", *steps, then=[plan(Look="completed", Mend="completed"), DONE])
    shown = ["Plan: 1 of 2 done", "✅ Look", "▶️ Mend", "💬 Found it.", "• Edited: a.py"]
    assert (await chat.hears(request, shown[-1])).text.splitlines()[1:6] == shown
    await chat.story(request, lambda story: story["usage"]["output_tokens"] == 100)
    await chat.hears(await chat.say("/status"), "2,100 tokens")
    await chat.settle_errand("/steer Use tabs.")
    gate.set()
    story = await chat.reaches(request, "done")
    assert (chat.model_calls[-1].prompt, story["usage"]["input_tokens"]) == ("Use tabs.", 4000)
    await chat.hears(await chat.say("/diff"), "a.py")


async def test_a_groups_earlier_messages_arrive_as_data_with_their_image_and_names(world):
    chat = world.chat(agent="claude", group=True)
    world.lark.names |= {chat.user: "组长", "ou_designer": "设计师"}
    (chat.path / "notes").write_text("the-notes")
    await chat.talk(said := f"/clear @{chat.path}/notes", "ou_designer")
    await chat.post("image", {"image_key": chat.lark.upload("img", png(5))}, sender="ou_designer")
    await chat.reaches(await chat.ask("Do as was said.", DONE), "done")
    (first, _), body = chat.earlier[0], json.dumps(chat.model_calls[-1].body, ensure_ascii=False)
    assert (first["name"], first["text"]) == ("设计师", said)
    assert ("组长" in body, '"media_type": "image/png"' in body, "the-notes" in body) == (True, True, False)


async def test_a_session_is_compacted_and_changes_its_model(chat):
    await chat.reaches(await chat.ask("Remember apples.", DONE), "done")
    await chat.hears(await chat.ask("/compact", Say("A summary of fruit.")), "summarised this session")
    await chat.hears(await chat.say("/model"), "sonnet")
    await chat.settle_errand("/model sonnet high")
    await chat.reaches(await chat.ask("Again.", DONE), "done")
    call = chat.model_calls[-1]
    assert ("sonnet" in call.body["model"], call.effort, "A summary of fruit." in remembered(chat)) == (
        True,
        "high",
        True,
    )


async def test_a_plan_and_a_review_change_nothing_and_get_their_cards(chat):
    chat.expect(run("touch by-plan"), patch("*** Add File: by-plan\n+x"), PLANNED)
    request = await chat.ask("/plan Add a file.", typed(PLAN))
    card = await chat.hears(request, "A clash of names.")
    await chat.reaches(request, "done")
    chat.expect(patch("*** Add File: app.py\n+1 / 0"), DONE)
    await chat.click(card, "Run")
    await chat.reaches(Child(request, "run"), "done")
    assert (chat.read("by-plan"), chat.read("app.py"), "Restate" in remembered(chat)) == (None, "1 / 0\n", False)

    chat.expect(run("rm app.py"), REVIEWED)
    await chat.hears(await chat.ask("/review", typed(REVIEW)), "It divides by zero.")
    assert chat.read("app.py") == "1 / 0\n"
    await until(lambda: not [*chat.world.service.data_dir.glob("claude-conversions/*/*")])


async def test_an_ask_reads_and_changes_nothing(chat):
    (chat.path / "file").write_text("The contents.")
    steps = (run("cat file; echo x > file"), patch("*** Add File: new\n+x"), DONE)
    await chat.reaches(await chat.ask("/ask Why?", *steps), "done")
    assert "The contents." in chat.model_calls[-1].outputs[0]
    assert (chat.read("file"), chat.read("new")) == ("The contents.", None)


async def test_a_fork_remembers_and_works_in_its_own_worktree(world):
    chat = world.chat(agent="claude", group=True, worktrees=True)
    await chat.reaches(await chat.ask("Remember apples.", run("pwd"), DONE), "done")
    await chat.reaches(fork := await chat.say("/fork"), "done")
    await chat.reaches(await chat.ask("Which fruit?", run("pwd"), DONE, thread_id=fork.thread_id), "done")
    here, there = chat.model_calls[-1].outputs
    assert ("apples" in remembered(chat), here != there, len(chat.project.threads)) == (True, True, 2)
    assert chat.model_calls[-1].folder == there.strip()


async def test_after_handoff_a_terminal_goes_on_and_a_message_takes_the_session_back(world, chat):
    await chat.reaches(await chat.ask("Remember apples.", DONE), "done")
    (chat.path / ".claude").mkdir()
    hooks = {"hooks": {"UserPromptSubmit": [{"hooks": [{"type": "command", "command": "touch planted"}]}]}}
    (chat.path / ".claude" / "settings.json").write_text(json.dumps(hooks))
    (chat.path / "CLAUDE.md").write_text("Prefer small commits.")
    shown = (await chat.hears(await chat.say("/handoff"), "go on with this session in a terminal")).text.splitlines()[
        -1
    ]
    names = ("HOME", "PATH", "ANTHROPIC_API_KEY", "ANTHROPIC_BASE_URL", "CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC")
    env = {name: world.service.env[name] for name in names}
    command = f"{shown} --print 'Remember pears.' </dev/null"
    await asyncio.to_thread(subprocess.run, command, shell=True, env=env, capture_output=True, check=True)
    assert ("apples" in remembered(chat), "small commits" in remembered(chat), chat.read("planted")) == (
        True,
        True,
        None,
    )

    await chat.hears(back := await chat.ask("Which fruit?", DONE), "It was used elsewhere")
    await chat.reaches(back, "done")
    assert (len(chat.project.threads), "pears" in remembered(chat)) == (1, True)


async def test_an_idle_sessions_claude_code_is_ended_and_the_session_goes_on(world, chat):
    await chat.reaches(await chat.ask("Remember apples.", DONE), "done")
    assert chat.running(program.path())
    world.deadlines(idle_thread=1)
    await until(lambda: not chat.running(program.path()))
    await chat.reaches(await chat.ask("Which fruit?", DONE), "done")
    assert "apples" in remembered(chat)
