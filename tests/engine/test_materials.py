"""Images, files, forwarded bundles and quotes reach the agent, and it can send files back."""

import base64
import struct

import pytest

from bot.demo.lark import Fault, Quirks
from bot.demo.model import Say, Tool, report, run
from tests.journeys.images import png
from tests.journeys.sent import came_with
from tests.journeys.steps import DONE
from tests.waiting import until


def widths_seen(chat):
    """Of the images that the model has been shown, in order."""
    parts = (part for item in chat.model_calls[-1].body["input"] for part in item.get("content") or [])
    images = (base64.b64decode(part["image_url"].partition(",")[2]) for part in parts if part["type"] == "input_image")
    return [struct.unpack(">I", image[16:20])[0] for image in images]


async def test_every_node_of_a_post_reaches_the_agent_or_is_named(chat):
    chat.lark.quirks = Quirks(enriches_messages=True, event_body_equals_get=False, sends_per_second=None)
    rows = [
        [{"tag": "text", "text": "See "}, {"tag": "a", "text": "this", "href": "https://example.invalid/a"}],
        [{"tag": "code_block", "language": "PYTHON", "text": "print('é')\n"}],
        [{"tag": "img", "image_key": chat.lark.upload("img", png(width))} for width in (3, 2)],
        [{"tag": "img", "image_key": "img_gone"}, {"tag": "hologram"}],
    ]
    request = await chat.post("post", {"title": "A bug", "content": rows}, report("More."), Say("Half."))
    chat.expect(DONE)
    await chat.reaches(request, "done")
    assert chat.prompts[0].startswith(
        "A bug\nSee [this](https://example.invalid/a)\n```python\nprint('é')\n```\n[image][image]\n[image][hologram]\n"
    )
    assert widths_seen(chat) == [3, 2]
    assert came_with(chat.prompts[0])["attached"][2:] == [{"not_passed_on": "image"}, {"not_passed_on": "hologram"}]
    await chat.hears(request, "• image: Lark would not let me download it\n• hologram: I cannot pass on this kind")


async def test_what_is_too_large_or_of_no_use_is_named(world, chat):
    world.configure_chat(max_file_mb=0.001)
    large = await chat.post("file", {"file_key": chat.lark.upload("file", bytes(1001)), "file_name": "a.zip"}, DONE)
    await chat.hears(large, "a.zip: it is over the size limit")
    await chat.reaches(large, "done")
    await chat.hears(await chat.post("sticker", {"file_key": "f"}), "(sticker)")
    assert len(chat.prompts) == 1


async def test_images_sent_in_a_burst_stay_in_order_however_they_arrive(world, chat):
    world.configure_chat(burst_seconds=2)
    sent = []
    for width in (1, 2, 3):
        chat.lark.advance(0.01)
        sent.append(await chat.post("image", {"image_key": chat.lark.upload("img", png(width))}, DONE, notify=False))
    for message in reversed(sent):
        await chat.lark.redeliver(message.id)
    await chat.reaches(sent[-1], "done")
    assert widths_seen(chat) == [1, 2, 3]


@pytest.mark.parametrize("readable", [True, False])
async def test_a_forwarded_bundle_is_opened(chat, readable):
    chat.lark.quirks.forwarded_files_readable = readable
    elsewhere = {"chat": "oc_elsewhere", "sender": "ou_colleague", "notify": False}
    inner = [
        await chat.lark.say("It crashes.", **elsewhere),
        await chat.lark.post("image", {"image_key": chat.lark.upload("img", png(5))}, **elsewhere),
    ]
    request = await chat.post("merge_forward", {}, report("More."), Say("Half."), forwarding=inner)
    chat.expect(DONE)
    await chat.reaches(request, "done")
    assert came_with(chat.prompts[0])["attached"][0]["forwarded"][0] == {"from": "ou_colleague", "text": "It crashes."}
    assert widths_seen(chat) == [5] * readable
    assert any("would not let me download it" in text for text in chat.answers(request)) != readable


async def test_a_quoted_message_is_fetched_and_our_own_is_taken_from_the_store(chat):
    theirs = await chat.post("image", {"image_key": chat.lark.upload("img", png(7))}, notify=False)
    first = await chat.ask("What is this?", Say("A **line**."), quoting=theirs.id)
    await chat.reaches(first, "done")
    (ours,) = chat.replies(first)
    await chat.reaches(await chat.ask("Why?", DONE, quoting=ours.id), "done")
    assert widths_seen(chat) == [7]
    assert came_with(chat.prompts[1]) == {"quoted_message": {"from": "you", "text": "A **line**."}}
    assert sum(call.message_id == ours.id for call in chat.lark.calls) == 1

    await chat.lark.recall(theirs.id)
    await chat.hears(await chat.ask("And this?", DONE, quoting=theirs.id), "the quoted message: it was recalled")


async def test_nothing_from_outside_the_project_is_sent(world, chat):
    (chat.path / "link").symlink_to(world.service.config_file)
    (chat.path / "empty").touch()
    paths = [str(world.service.config_file), "../config/carryon.toml", "link", ".", "empty", "missing", "pipe", "a\0b"]
    request = await chat.ask("Go.", run("mkfifo pipe"), *(Tool("send_file", {"path": path}) for path in paths), DONE)
    await chat.reaches(request, "done")
    assert [output[:9] for output in chat.model_calls[-1].outputs[1:]] == ["Not sent:"] * len(paths)
    assert len(chat.replies(request)) == 1


@pytest.mark.parametrize(
    ("fault", "ending"), [({"code": 99991672}, "publish a version."), ({"status": 413}, "(error 413).")]
)
async def test_a_file_that_cannot_be_sent_is_told_and_holds_up_no_answer(chat, fault, ending):
    refusing = chat.lark.inject(Fault("upload", times=None, **fault))
    request = await chat.ask("Go.", Tool("send_file", {"path": ".codex/config.toml"}), DONE)
    assert (await chat.hears(request, "would not take a file")).text.endswith(ending)
    assert refusing.hits == 1
    await until(lambda: "Done." in chat.answers(request))
