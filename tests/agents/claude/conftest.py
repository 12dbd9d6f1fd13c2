import pytest

from tests.agents.conftest import claude, rig_of


@pytest.fixture(scope="module")
async def rig():
    async with rig_of(claude) as rig:
        yield rig
        assert "Traceback" not in (rig.data / "runtime.log").read_text()
