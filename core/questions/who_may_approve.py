"""Decide who may answer an approval or a question.

The owner of the request may, while they still have a grant for its project, and so may any admin. Allowing something
also depends on the project's `approvals` setting, which can reserve that for admins or forbid it. Declining does not.
"""

from enum import Enum, auto

from config.settings import Settings
from core.access import rule
from storage.db.database import Tx
from storage.states import Choice
from storage.tables import Session


class Objection(Enum):
    """This says why an answer is not accepted."""

    NOT_YOURS = auto()
    ADMIN_ONLY = auto()
    NEVER_ALLOWED = auto()
    """Nobody may allow it, because the config has changed since it was asked."""


def objection(
    tx: Tx, sender: str, choice: Choice | None, owner: str, session: Session, settings: Settings
) -> Objection | None:
    """Return why `sender` may not give this answer, or None if they may. An answer in words has no `choice`."""
    project = rule.project_of(tx, settings, owner, session)
    admin = sender in settings.admins
    if not admin and not (sender == owner and project):
        return Objection.NOT_YOURS
    if choice not in (Choice.ALLOW, Choice.ALLOW_FOR_SESSION):
        return None
    approvers = settings.approvers(project)
    if approvers == "never":
        return Objection.NEVER_ALLOWED
    return Objection.ADMIN_ONLY if approvers == "admin" and not admin else None
