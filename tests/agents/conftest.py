import contextlib
from types import SimpleNamespace

import pytest
import tomli_w

from bot.demo.model import DIRECT_MODEL, ScriptedModel, codex_config
from config.settings import Settings
from core.agents import registry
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
        yield registry.create(SimpleNamespace(settings=settings, path=rig.data / "carryon.toml"))


@pytest.fixture(scope="module", params=[fake, pytest.param(codex, marks=pytest.mark.slow)])
async def rig(request):
    with scratch("/var/tmp") as folder, bare_environment(folder / "user"):
        for name in ("user", "agent"):
            (folder / name).mkdir()
        rig = Rig(folder)
        async with request.param(rig, folder / "agent") as rig.agent, contextlib.aclosing(rig):
            await rig.start()
            yield rig
            assert rig.host.unreadable == getattr(rig.agent, "errors", []) == []


@pytest.fixture
async def project(rig):
    return await rig.project()
