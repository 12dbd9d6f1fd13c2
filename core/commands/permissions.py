"""Refuse a sender who has no grant, or none for the session's project."""

from config.settings import Settings
from core.access import rule, strangers
from core.commands import stop
from core.replies import notify
from core.sessions import actions as session_actions
from storage import notice_types
from storage.db.database import Tx
from storage.queries import sessions, takeovers
from storage.values import Origin


def turn_away(tx: Tx, origin: Origin, settings: Settings, stopping: bool, outsider: bool) -> None:
    """Refuse a person who has no grant. One whose grant was taken back can still stop what they started."""
    if stopping and any(request.owner == origin.sender for request in takeovers.unfinished_here(tx, origin)):
        stop.stop(tx, origin, everyone=False)
    else:
        strangers.refuse(tx, origin, settings, outsider)


def keep_out(tx: Tx, origin: Origin, settings: Settings) -> bool:
    """Refuse a command about the session here if the sender has a grant only for other projects."""
    session = sessions.open_at(tx, origin)
    if not session or session_actions.may_see(tx, session, origin, settings):
        return False
    yours = next(iter(rule.granted(tx, settings, origin.sender, origin.group)))
    notify.answer(tx, origin, notice_types.OtherProject(session.project, yours))
    return True
