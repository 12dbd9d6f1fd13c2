"""An answer reads well in Lark: its links, its images, and what becomes of it when Lark refuses it."""

import pytest

from bot.demo.lark import Fault, Quirks
from bot.demo.lark.message import unwrap
from bot.demo.model import Say, Tool, run
from tests.engine.clicks import all_is_read_back

PNG = b"\x89PNG\r\n\x1a\n"


async def answered(chat, text, *steps):
    request = await chat.ask("Go.", *steps, Say(text))
    story = await chat.reaches(request, "done")
    await all_is_read_back(chat)
    return chat.replies(request), story["replies"]


def uploaded(chat, replies):
    keys = (reply.content.get("image_key") or reply.content.get("file_key") for reply in replies)
    return [chat.lark.resources[key][1] for key in keys if key]


@pytest.mark.parametrize(("content_v2", "verdict"), [(True, "exact"), (False, "equivalent")])
async def test_a_local_link_becomes_a_path_and_line_and_that_is_what_is_verified(chat, content_v2, verdict):
    chat.lark.quirks.content_v2 = content_v2
    (reply,), (record,) = await answered(chat, f"**Fixed** in [app.py]({chat.path}/src/app.py:12).")
    assert (reply.text, record["verdict"]) == ("**Fixed** in `src/app.py:12`.", verdict)


async def test_the_models_marks_go(chat):
    (reply,), _ = await answered(chat, "It is 3.14. \ue200cite\ue202turn0search2\ue201")
    assert reply.text == "It is 3.14."


async def test_a_projects_images_follow_the_answer_once_each(chat):
    for name in ("a.png", "b c.png", "sent.png", "quoted.png"):
        (chat.path / name).write_bytes(PNG + name.encode())
    text = (
        f"# Charts\n\n![Sales]({chat.path}/a.png), [b c.png](<b c.png>), ![](./a.png), ![](sent.png) `![](quoted.png)`"
    )
    replies, (record,) = await answered(chat, text, Tool("send_file", {"path": "sent.png"}))
    assert [reply.msg_type for reply in replies] == ["image", "post", "image", "image"]
    assert uploaded(chat, replies) == [PNG + b"sent.png", PNG + b"a.png", PNG + b"b c.png"]
    assert replies[1].text == "# Charts\n\nSales (`a.png`), `b c.png`, `a.png`, `sent.png` `![](quoted.png)`"
    assert record["degraded"] is None


async def test_an_image_that_send_file_would_refuse_is_named_and_not_sent(world, chat):
    (outside := world.folder / "outside.png").write_bytes(PNG)
    (chat.path / "private").mkdir()
    (chat.path / "private" / "hidden.png").write_bytes(PNG)
    (chat.path / "link.png").symlink_to(outside)
    (chat.path / "disguised.png").symlink_to(chat.path / ".codex" / "config.toml")
    (chat.path / "empty.png").touch()
    chat.set(hidden_roots=[str(chat.path / "private")])
    names = ["../outside.png", "private/hidden.png", "link.png", "disguised.png", "empty.png", "pipe.png", "a%00.png"]
    text = "\n".join(f"![]({name})" for name in [outside, *names])
    (reply,), _ = await answered(chat, text, run("mkfifo pipe.png"))
    assert [line.endswith("` (image not sent)") for line in reply.text.split("\n")] == [True] * 8


async def test_only_the_first_ten_images_are_sent(chat):
    for number in range(11):
        (chat.path / f"{number}.png").write_bytes(PNG + bytes([number]))
    replies, _ = await answered(chat, " ".join(f"![]({number}.png)" for number in range(11)))
    assert len(uploaded(chat, replies)) == 10 and replies[0].text.endswith("`9.png` `10.png` (image not sent)")


async def test_an_image_that_lark_refuses_costs_the_answer_nothing(chat):
    (chat.path / "a.png").write_bytes(PNG)
    chat.lark.inject(Fault("upload", code=99991672))
    (answer, note), (record,) = await answered(chat, "**See** ![](a.png)")
    assert (answer.text, record["degraded"]) == ("**See** `a.png`", None) and "im:resource" in note.text


@pytest.mark.parametrize("quirks", [{}, {"content_v2": False, "split_text_runs": True}])
async def test_a_block_that_lark_refuses_does_not_cost_the_others_their_format(chat, quirks):
    chat.lark.quirks = Quirks(**quirks)
    chat.lark.inject(Fault("reply", chat=chat.id, code=230099))
    text = "# Result\n\nSee [this](https://a.invalid/x).\n\n**Done**:\n\n```\na[0](1) < b\n```"
    (reply,), (record,) = await answered(chat, text)
    assert [node["tag"] for (node,) in unwrap(reply.content)["content"]] == ["md", "text", "md"]
    assert (reply.text, record["degraded"]) == (text, "partly_plain")


async def test_an_answer_that_is_refused_again_comes_as_plain_text(chat):
    chat.lark.inject(Fault("reply", chat=chat.id, code=230001, times=2))
    text = "# Result\n\nSee [this](https://a.invalid/x)."
    (reply,), (record,) = await answered(chat, text)
    assert reply.text.endswith(f"plain text.)\n{text}") and record["degraded"] == "plain"
