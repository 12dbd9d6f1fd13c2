import pytest


@pytest.fixture
def chat(world):
    return world.chat(agent="claude")
