import contextlib
import os
from types import SimpleNamespace

import pytest
import tomli_w

from bot.demo.model import DIRECT_MODEL, ScriptedModel, claude_env, codex_config
from config.settings import Settings
from core.agents import registry
from core.agents.claude.agent import ClaudeAgent
from core.sandbox import shared_folder
from tests.agents.rig import Rig
from tests.journeys.world import scratch
from tests.support.fake_agent import FakeAgent, FakeModel
from tests.support.in_process import bare_environment


@contextlib.asynccontextmanager
async def fake(rig, home):
    rig.model = FakeModel(rig.direct)
    async with contextlib.aclosing(FakeAgent(rig.model, home, rig.spool)) as agent:
        yield agent


@contextlib.asynccontextmanager
async def codex(rig, home):
    async with ScriptedModel(rig.direct) as rig.model:
        (home / "config.toml").write_text(tomli_w.dumps(codex_config(rig.model.url, DIRECT_MODEL)))
        app = {"app_id": "cli_a", "app_secret": "secret", "transport": "websocket"}
        settings = Settings(data_dir=rig.data, lark=app, codex={"home": home})
        shared_folder.create(settings)
        yield registry.create(SimpleNamespace(settings=settings, path=rig.data / "carryon.toml"), "codex")


@contextlib.asynccontextmanager
async def claude(rig, home):
    async with ScriptedModel(rig.direct) as rig.model:
        os.environ |= claude_env(rig.model.url)
        rig.other_model, rig.asks_for_patches, rig.marks_secrets = "claude-sonnet-5-6", False, False
        app = {"app_id": "cli_a", "app_secret": "secret", "transport": "websocket"}
        settings = Settings(data_dir=rig.data, lark=app, claude={"home": home})
        yield ClaudeAgent(SimpleNamespace(settings=settings, path=rig.data / "carryon.toml"))


@contextlib.asynccontextmanager
async def rig_of(agent):
    with scratch("/var/tmp") as folder, bare_environment(folder / "user"):
        for name in ("user", "agent"):
            (folder / name).mkdir()
        rig = Rig(folder)
        async with agent(rig, folder / "agent") as rig.agent, contextlib.aclosing(rig):
            await rig.start()
            yield rig
            assert rig.host.unreadable == getattr(rig.agent, "errors", []) == []


@pytest.fixture(scope="module", params=[fake, *(pytest.param(it, marks=pytest.mark.slow) for it in (codex, claude))])
async def rig(request):
    async with rig_of(request.param) as rig:
        yield rig


@pytest.fixture
async def project(rig):
    return await rig.project()
