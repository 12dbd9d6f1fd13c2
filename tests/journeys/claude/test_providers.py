"""The recipes for another provider work as docs/agents.md gives them."""

import re

from bot.demo.model import Fail, run
from tests.journeys.steps import DONE
from tests.test_docs import DOCS


def as_a_strict_provider(call):
    if any(message["role"] == "system" for message in call.body.get("messages", ())):
        return Fail(400, {"message": "Unknown role."})
    return None


async def test_each_agent_runs_a_turn_on_another_provider(own_world):
    world, section = own_world, (DOCS / "agents.md").read_text().partition("## Another provider")[2]
    section = section.replace("https://llm.example.com", world.model.url.removesuffix("/v1"))
    (world.home / "config.toml").write_text(re.search(r"```toml\n(.*?)```", section, re.DOTALL)[1])
    del world.service.env["ANTHROPIC_API_KEY"]
    world.service.env |= dict(re.findall(r"export (\w+)=(\S+)", section)) | {"OTHER_API_KEY": "their-key"}
    world.service.env["HTTPS_PROXY"] = world.model.url.removesuffix("/v1")  # Anything else that Codex sends ends there.
    world.model.objection = as_a_strict_provider
    chats = [world.chat(agent=agent) for agent in ("codex", "claude")]
    (chats[0].path / ".codex" / "config.toml").unlink()
    await world.service.start()
    for chat in chats:
        await chat.reaches(await chat.ask("Go.", run("touch ran"), DONE), "done")
        assert chat.read("ran") == ""
    used = {(call.body["model"], call.headers["Authorization"]) for call in world.model.calls}
    assert (used, any(map(as_a_strict_provider, world.model.calls))) == ({("their-model", "Bearer their-key")}, True)
