"""`carryon grants` lists who is let in: first by the config, then by what admins have done in the chat."""

from collections.abc import Iterator

from pydantic import Field

from bot.audit import document
from bot.audit.document import Json
from config.settings import Grant, Store
from storage.db.database import Tx
from storage.queries import access, people
from storage.tables import StoredGrant


class GrantsPart(Store):
    """The list needs only these keys of the config, and none of its secrets."""

    projects: dict[str, object] = Field(default_factory=dict)
    grants: tuple[Grant, ...] = ()


def of_config(config: GrantsPart) -> list[Json]:
    return [row for grant in config.grants for row in _of_grant(grant, config)]


def list_all(tx: Tx, config: GrantsPart) -> list[Json]:
    rows = of_config(config) + [_stored(row, config) for row in access.grants(tx)]
    names = people.names_of(tx, (person for row in rows for person in (row["user"], row["by"]) if person))
    return [row | {"name": names.get(row["user"]), "by_name": names.get(row["by"])} for row in rows]


def _of_grant(grant: Grant, config: GrantsPart) -> Iterator[Json]:
    for user in grant.users:
        yield _row("config", "user", grant.project, user, [*grant.chats], config)
    if grant.members:
        yield _row("config", "members", grant.project, None, [*grant.chats], config)


def _stored(row: StoredGrant, config: GrantsPart) -> Json:
    kind = "excluded" if row.excludes else "user" if row.person else "members"
    made = {"by": row.made_by, "at": document.time(row.made_at)}
    return _row("chat", kind, row.project, row.person, [row.chat_id] if row.chat_id else [], config) | made


def _row(source: str, kind: str, project: str, user: str | None, chats: list[str], config: GrantsPart) -> Json:
    """These keys are public."""
    what = {"source": source, "kind": kind, "project": project, "project_exists": project in config.projects}
    return what | {"user": user, "name": None, "chats": chats, "by": None, "by_name": None, "at": None}
