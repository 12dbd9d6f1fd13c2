"""These rules say when a session is free for a continuation, and when its thread and worktree may be put away."""

from storage.db.database import Tx
from storage.queries import goals, remaining_work, requests, runs, sessions, unfinished
from storage.states import WorkStatus
from storage.tables import Session


def with_spare_worktree(tx: Tx) -> list[Session]:
    """Return the finished sessions whose worktree is not in use by a turn, a terminal or a handoff, nor about to be."""
    finished = [session for session in sessions.with_unused_worktree(tx) if is_finished(tx, session)]
    return [session for session in finished if not busy(tx, session) and not sessions.is_away(tx, session)]


def is_finished(tx: Tx, session: Session) -> bool:
    """Nobody closes a run's session, so it is finished whenever it has no work. A follow-up gets a new worktree."""
    return session.closed_at is not None or (
        runs.has_session(tx, session.id) and not unfinished.in_session(tx, session)
    )


def idle_since(tx: Tx, thread_id: str) -> float | None:
    """Return when the thread's last turn ended, or None if it is not ours or anything is about to use it."""
    session = sessions.with_thread(tx, thread_id)
    if not session or busy(tx, session):
        return None
    if any(work.status is not WorkStatus.HELD for work in remaining_work.of_session(tx, session.id)):
        return None
    return last.ended_at if (last := sessions.last_turn(tx, session.id)) else session.opened_at


def request_in_progress(tx: Tx, session_id: int) -> str | None:
    """Return the request whose turn or whose check is running."""
    turn = requests.live_turn(tx, session_id) or goals.turn_being_checked(tx, session_id)
    return turn.request_id if turn else None


def busy(tx: Tx, session: Session, before_queue: bool = False) -> bool:
    """Return whether the session has anything to do first. An unread message counts, since it may be /stop."""
    return bool(
        request_in_progress(tx, session.id)
        or (not before_queue and requests.next_queued(tx, session.id))
        or sessions.stopping(tx, session)
        or session.id in sessions.barred(tx)
        or sessions.has_unread(tx, session)
    )
