"""These queries read the stored grants, the members of groups, and the requests for access."""

from sqlalchemy import bindparam
from sqlmodel import col, select

from storage.db.database import Tx
from storage.tables import AccessRequest, Member, StoredGrant, Tenant

_IN_FORCE = select(StoredGrant).where(col(StoredGrant.ended_by).is_(None)).order_by(col(StoredGrant.id))
_CONCERNING = _IN_FORCE.where((col(StoredGrant.person) == bindparam("person")) | col(StoredGrant.person).is_(None))
_REQUESTS = select(AccessRequest).order_by(col(AccessRequest.id))


def grants(tx: Tx) -> list[StoredGrant]:
    """Return the grants and exclusions that have not been ended, oldest first."""
    return tx.all(_IN_FORCE)


def grants_concerning(tx: Tx, person: str | None) -> list[StoredGrant]:
    """Return those that name this person, and those for the members of any group."""
    return tx.all(_CONCERNING, person=person)


def is_member(tx: Tx, person: str, chat_id: str) -> bool:
    return tx.get(Member, (chat_id, person)) is not None


def groups_of(tx: Tx, person: str) -> list[str]:
    return tx.all(select(Member.chat_id).where(Member.person == person))


def is_own_tenant(tx: Tx, app_id: str, key: str | None) -> bool:
    """Return False if either the person's tenant or the app's is unknown."""
    return bool(key) and (own := tx.get(Tenant, app_id)) is not None and own.key == key


def requests_since(tx: Tx, since: float) -> list[AccessRequest]:
    return tx.all(_REQUESTS.where(AccessRequest.asked_at > since))


def undecided_requests(tx: Tx) -> list[AccessRequest]:
    return tx.all(_REQUESTS.where(col(AccessRequest.decision).is_(None)))
