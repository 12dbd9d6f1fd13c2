"""Notify the chats that wait on a host which is away."""

from core.commands import deferred
from core.replies import notify
from storage import notice_types
from storage.db.database import Tx
from storage.queries import deferred_commands, sessions, unfinished
from storage.states import NoticeKind
from storage.tables import Request


def awaited(tx: Tx) -> set[str]:
    """Return the hosts that are away, and that something waits on whose chat has not been notified."""
    hosts = {host for _, host in _not_notified(tx)} | {
        command.host for command in deferred_commands.pending_on_other_hosts(tx)
    }
    return {host for host in hosts if sessions.host_is_away(tx, host)}


def tell_away(tx: Tx, host: str) -> None:
    """Requests stay as they are. A command such as /kill is dropped, since it may not be wanted hours later."""
    if not sessions.host_is_away(tx, host):
        return
    for request in (request for request, at in _not_notified(tx) if at == host):
        notify.tell(tx, request, notice_types.HostAway(host))
    for command in (command for command in deferred_commands.pending_on_other_hosts(tx) if command.host == host):
        deferred.close(tx, command, notice_types.HostMissedCommand(host))


def _not_notified(tx: Tx) -> list[tuple[Request, str]]:
    return unfinished.on_other_hosts(tx, without=NoticeKind.HOST_AWAY)
