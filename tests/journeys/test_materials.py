"""Files pass into Codex's sandbox and out of it."""

import json
from pathlib import Path

from bot.demo.lark import Fault
from bot.demo.model import Tool, report, run
from tests.journeys.images import png
from tests.journeys.steps import DONE


def came_with(prompt):
    return json.JSONDecoder().raw_decode(prompt, prompt.index("\n{\n") + 1)[0]


async def test_a_file_has_a_safe_name_outside_the_project_and_can_be_read_but_not_changed(world, chat):
    file = {"file_key": chat.lark.upload("file", b"the contents"), "file_name": "../../$(报告) v1.txt"}
    chat.lark.inject(Fault("download", status=502))
    request, shared = await chat.post("file", file, DONE), world.folder / "data-shared"
    await chat.reaches(request, "done")
    path = Path(came_with(chat.prompts[0])["attached"][0]["file"])
    assert path.is_relative_to(shared) and path.parts[-2:] == (request.id, "1-__报告__v1.txt")
    await chat.reaches(await chat.ask("Read it.", run(f"cat {path}; echo x > {path}; true"), DONE), "done")
    assert "the contents" in chat.model_calls[-1].outputs[-1]
    assert path.read_text() == "the contents"


async def test_the_agent_sends_an_image_and_a_file(either):
    files = {"chart.png": png(4), "报告.csv": b"a,b\n", "fake.png": b"no image"}
    for name, data in files.items():
        (either.path / name).write_bytes(data)
    either.lark.inject(Fault("reply", drop=True, after=True))
    request = await either.ask("Go.", *(Tool("send_file", {"path": name}) for name in files), report("More."), DONE)
    either.expect(DONE)
    story = await either.reaches(request, "done")
    sent = [reply for reply in either.replies(request) if reply.msg_type != "post"]
    assert [reply.msg_type for reply in sent] == ["image", "file", "file"]
    got = [either.lark.resources[reply.content[f"{reply.msg_type}_key"]] for reply in sent]
    assert got == [("", png(4)), ("报告.csv", b"a,b\n"), ("fake.png", b"no image")]
    assert [told["verdict"] for told in story["notices"] if told["kind"] == "file"] == ["exact"] * 3
