"""Remaining work is continued exactly once, after the turns that Codex really has."""

from bot.demo.model import Collect, Say, Script, Tool, patch, report, run
from tests.journeys.chat import git

FIRST = (run("echo first >> effects"), report("Do the second half."), Say("Half done."))
REST = (run("echo second >> effects"), Say("All done."))


async def test_remaining_work_is_continued_once_on_the_same_thread(either):
    request = await either.ask("Do both halves.", *FIRST)
    either.expect(*REST)
    story = await either.reaches(request, "done")

    assert either.read("effects") == "first\nsecond\n"
    assert either.answers(request) == ["Half done.", "All done."]
    assert [(turn["id"], turn["status"]) for turn in story["turns"]] == [
        (request.id, "completed"),
        (f"{request.id}/work-1", "completed"),
    ]
    assert {turn["native_thread_id"] for turn in story["turns"]} == either.project.threads
    assert len(either.project.threads) == 1
    assert [(reply["turn"], reply["verdict"]) for reply in story["replies"]] == [
        (request.id, "exact"),
        (f"{request.id}/work-1", "exact"),
    ]
    assert story["decisions"][-1]["action"] == "dispatch"
    assert len(story["decisions"][-1]["inventory_sha256"]) == 64
    assert len(either.model_calls) == 5


async def test_a_later_question_goes_first_and_the_past_stays(either):
    request, first_gate = await either.begin("Do both halves.", *FIRST[:2], then=FIRST[2:])
    source = either.gate_source(request)
    first_gate.set()
    await either.story(request, lambda story: story["replies"] and story["replies"][0]["verdict"])
    question, gate = await either.begin("What time is it?", run("date"), then=[Say("Noon.")])
    source.gate.set()
    await either.held(request, "session_busy")
    before = await either.audit(request)
    thread = before["turns"][0]["native_thread_id"]
    async with either.world.another_client() as codex:
        first_turn = {"threadId": thread, "itemsView": "full", "sortDirection": "asc", "limit": 1}
        native_before = await codex.call("thread/turns/list", **first_turn)
        either.expect(*REST)
        gate.set()
        after = await either.reaches(request, "done")
        native_after = await codex.call("thread/turns/list", **first_turn)

    assert either.read("effects") == "first\nsecond\n"
    assert either.answers(question) == ["Noon."]
    assert either.prompts[:2] == ["Do both halves.", "What time is it?"]
    assert len(either.prompts) == 3
    assert native_after["data"] == native_before["data"]
    assert (after["turns"][0], after["replies"][0]) == (before["turns"][0], before["replies"][0])
    assert [len(reply.versions) for reply in either.replies(request)] == [1, 1]  # and the short wait was not told
    assert after["turns"][1]["native_thread_id"] == thread


async def test_an_ordinary_coding_turn_is_continued_by_default(either):
    (either.path / "calc.py").write_text("def double(n):\n    return n\n")
    check = "import calc\nassert calc.double(2) == 4\n"
    request = await either.ask(
        "Fix double, commit, then document it.",
        run("rg TODO ."),
        Tool("update_plan", {"plan": [{"step": "Fix double", "status": "in_progress"}]}),
        patch("*** Add File: check.py\n" + "".join(f"+{line}\n" for line in check.splitlines()).rstrip()),
        run("python3 -B check.py"),
        patch("*** Update File: calc.py\n@@\n-    return something else\n+    return 2 * n"),
        patch("*** Update File: calc.py\n@@\n-    return n\n+    return 2 * n"),
        run("python3 -B check.py"),
        run("git add -A && git commit -m 'Fix double'"),
        report("Document double."),
        Say("Fixed and committed."),
    )
    either.expect(patch("*** Add File: README\n+double doubles"), Say("Documented."))
    story = await either.reaches(request, "done")

    assert git(either.path, "log", "--format=%s") == "Fix double\nStart"
    assert either.read("README") == "double doubles\n"
    assert "update_plan" in [call["tool"] for call in story["turns"][0]["calls"]]
    excuses = story["decisions"][-1]["evidence"]["readback"]["excuses"]
    assert [excuse["why"] for excuse in excuses] == ["only_read", "later_succeeded"]


async def test_a_command_that_codex_refused_does_not_hold(either):
    either.set(approvals="never")
    request = await either.ask("Tidy up.", run("rm -rf build"), *FIRST)
    either.expect(*REST)
    await either.reaches(request, "done")
    assert "rejected" in either.model_calls[1].outputs[-1]


async def test_a_script_that_was_waited_for_does_not_hold(world):
    chat = world.chat("code")
    source = "await yield_control(); await tools.exec_command({cmd: 'echo first >> effects'})"
    request = await chat.ask("Go.", Script(source), Collect(), *FIRST[1:])
    chat.expect(*REST)
    await chat.reaches(request, "done")
    assert "Script running" in chat.model_calls[1].outputs[-1]
    assert chat.read("effects") == "first\nsecond\n"
