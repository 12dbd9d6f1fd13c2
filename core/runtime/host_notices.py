"""Telling the chats that wait on a host which is away."""

from sqlmodel import col, select

from core.commands import deferred
from core.replies import notify
from storage.db.database import Tx
from storage.queries import forks, remaining_work, requests, sessions
from storage.states import NoticeKind
from storage.tables import DeferredCommand, Fork, Notice, Request, Session, Turn, Work


def awaited(tx: Tx) -> set[str]:
    """The hosts that are away, and on which something waits whose chat has not been told."""
    hosts = {host for _, host in _untold(tx)} | {command.host for command in _errands(tx)}
    return {host for host in hosts if sessions.host_is_away(tx, host)}


def tell_away(tx: Tx, host: str) -> None:
    """Requests stay as they are. A command such as /kill is dropped, since it may not be wanted hours later."""
    if not sessions.host_is_away(tx, host):
        return
    for request in (request for request, at in _untold(tx) if at == host):
        notify.tell(tx, request, NoticeKind.HOST_AWAY, host=host)
    for command in (command for command in _errands(tx) if command.host == host):
        deferred.close(tx, command, NoticeKind.HOST_MISSED_COMMAND, host=host)


def _untold(tx: Tx) -> list[tuple[Request, str]]:
    waiting = (
        select(Request.id)
        .where(requests.QUEUED)
        .union(
            select(Turn.request_id).where(requests.LIVE),
            select(Work.request_id).where(remaining_work.PENDING),
            select(Fork.request_id).where(forks.UNDECIDED),
        )
    )
    told = select(Notice.id).where(Notice.request_id == Request.id, Notice.kind == NoticeKind.HOST_AWAY).exists()
    untold = select(Request, Session.host).join(Session).where(col(Request.id).in_(waiting), ~told)
    return tx.all(untold.where(Session.host != tx.host))


def _errands(tx: Tx) -> list[DeferredCommand]:
    return tx.all(
        select(DeferredCommand).where(col(DeferredCommand.done_at).is_(None), DeferredCommand.host != tx.host)
    )
