"""These tables say who is let in, beside the config's grants. They hold only ids, so there is nothing to erase."""

from sqlmodel import Field, SQLModel

from storage.states import AccessDecision
from storage.tables.columns import partial, serial, word


class StoredGrant(SQLModel, table=True):
    """An admin has made this grant, or this exclusion, in a chat. It counts until it is ended."""

    __tablename__ = "grants"
    __table_args__ = (partial("ix_grants_in_force", "person", where="ended_by IS NULL"),)

    id: int = serial()
    project: str
    person: str | None
    """This is None if the grant is for the members of `chat_id`."""
    chat_id: str | None
    """It counts in this group. A named person may also use the project in their direct chat."""
    excludes: bool
    """This row lets nobody in. It keeps the person from using the project as a member of any group."""
    made_by: str
    made_at: float
    ended_by: str | None = None


class Member(SQLModel, table=True):
    """This person of the app's own tenant has addressed the bot in this group."""

    __tablename__ = "members"

    chat_id: str = Field(primary_key=True)
    person: str = Field(primary_key=True)


class Tenant(SQLModel, table=True):
    """This is the organisation that the app belongs to. Only events name it, and catching up needs it too."""

    __tablename__ = "tenants"

    app_id: str = Field(primary_key=True)
    key: str


class AccessRequest(SQLModel, table=True):
    """The admins were asked whether to let in the stranger who sent this message."""

    __tablename__ = "access_requests"

    id: int = serial()
    person: str = Field(index=True)
    chat_id: str
    topic: str
    in_group: bool
    message_id: str
    outsider: bool
    """The person is not known to be of the app's own tenant."""
    admins: str
    """These admins have a copy of the card. Spaces separate their ids."""
    asked_at: float = Field(index=True)
    decision: AccessDecision | None = word(AccessDecision, default=None)
    decided_by: str | None = None

    @property
    def group(self) -> str | None:
        return self.chat_id if self.in_group else None


class Takeover(SQLModel, table=True):
    """An admin has made this request of another chat's held work, with a command or a button in `chat_id`."""

    __tablename__ = "takeovers"

    request_id: str = Field(primary_key=True, foreign_key="requests.id")
    chat_id: str
    topic: str
    message_id: str
