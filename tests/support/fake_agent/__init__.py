"""An agent that lives in the test's process, and plays the same steps as the scripted model does for Codex.

Commands and patches really run, but in no sandbox, and there is no code mode. `tests/agents` holds it to the same
contract as Codex. Whatever that contract does not cover must be tested with Codex itself.
"""

from tests.support.fake_agent.agent import ALL_GUARANTEES, FakeAgent
from tests.support.fake_agent.connection import FakeConnection
from tests.support.fake_agent.model import FakeModel

__all__ = ["ALL_GUARANTEES", "FakeAgent", "FakeConnection", "FakeModel"]
