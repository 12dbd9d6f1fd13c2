"""/keep and the Keep button mark a background command as meant to stay, so that it holds no work."""

from config.settings import Settings
from core.continuation import actions as work_actions
from core.replies import notify
from core.terminals import listing
from storage import notice_types
from storage.audit import journal
from storage.audit.kinds import RecordKind
from storage.db.database import Tx
from storage.queries import terminals
from storage.states import ClickResult, NoticeKind
from storage.tables import Session
from storage.values import Origin


def keep(tx: Tx, origin: Origin, number: int | None, settings: Settings) -> None:
    here = listing.visible(tx, origin, settings)
    meant = [live for live in here if number in (None, live.terminal.id)]
    if len(meant) != 1:
        notify.answer(tx, origin, notice_types.WhichToKeep(listing.lines(here)))
    elif _mark(tx, meant[0], origin.sender, settings):
        notify.answer(tx, origin, NoticeKind.KEPT)
    else:
        notify.answer(tx, origin, notice_types.Response(ClickResult.NOT_YOURS))


def keep_all(tx: Tx, sender: str, session: Session, settings: Settings) -> ClickResult:
    """Keep those of the session's commands that the sender may. A hold's card names them all."""
    holding = terminals.holding(tx, session)
    marked = [live for live in holding if _mark(tx, live, sender, settings)]
    return ClickResult.DONE if marked else ClickResult.NOT_YOURS if holding else ClickResult.STALE


def _mark(tx: Tx, live: terminals.Live, sender: str, settings: Settings) -> bool:
    if live.owner != sender and sender not in settings.admins:
        return False
    live.terminal.kept_by = sender
    journal.record(tx, RecordKind.TERMINAL_KEPT, live.turn.request_id, call=live.terminal.call_id, by=sender)
    work_actions.replan_session(tx, live.turn.session_id)
    return True
