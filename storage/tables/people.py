"""These tables hold people's names, and the talk of a group that was passed on with a request."""

from sqlmodel import Field, SQLModel

from storage.states import DiscussionGap
from storage.tables.columns import link, word


class Name(SQLModel, table=True):
    """A row points to a name that Lark gave for a person. The newest row counts, until retention erases its content."""

    __tablename__ = "names"

    content_id: int = link("contents", primary_key=True)
    person: str = Field(index=True)
    confirmed_at: float


class StoredDiscussion(SQLModel, table=True):
    """A row points to the messages that a request in a group brought to its session. It is made with the first turn."""

    __tablename__ = "discussions"

    request_id: str = Field(primary_key=True, foreign_key="requests.id")
    content_id: int = link("contents")
    gap: DiscussionGap | None = word(DiscussionGap, default=None)
