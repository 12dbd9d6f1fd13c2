"""An agent may declare that it cannot do what a chat command asks for."""

from core.agents import registry
from core.agents.types import Ability
from core.sessions import actions as session_actions
from storage.db.database import Tx
from storage.values import Granted, Origin


def agent_lacking(tx: Tx, origin: Origin, granted: Granted, command: str) -> str | None:
    """Return the agent of this chat or topic, if it cannot do the command."""
    if command not in list(Ability):
        return None
    agent = session_actions.target_at(tx, origin, granted).agent
    return agent if command in registry.lacks(agent) else None
