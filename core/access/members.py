"""A member of a group is a person of the app's own tenant who has addressed the bot there.

Members are stored, because a request is checked again long after its message, and perhaps on another host. They are
stored whether or not the group has a grant for members, so that such a grant also covers work that is already waiting.
"""

from storage.audit import journal
from storage.audit.kinds import RecordKind
from storage.db.database import Tx
from storage.queries import access
from storage.tables import Member, Tenant


def note_tenant(tx: Tx, apps: list[tuple[str, str]]) -> None:
    """Store the tenant that events have named as their app's own. An app never moves to another."""
    for app_id, key in apps:
        if not tx.get(Tenant, app_id):
            tx.insert(Tenant(app_id=app_id, key=key))
            journal.record(tx, RecordKind.TENANT_SEEN, None, app=app_id, key=key)


def note(tx: Tx, app_id: str, person: str, tenant: str | None, group: str) -> None:
    """This person, of this tenant, has written or clicked in this group."""
    if not access.is_member(tx, person, group) and access.is_own_tenant(tx, app_id, tenant):
        tx.insert(Member(chat_id=group, person=person))
        journal.record(tx, RecordKind.MEMBER_SEEN, None, chat=group, person=person)
