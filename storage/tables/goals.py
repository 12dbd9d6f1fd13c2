"""This table holds goals. A goal is its owner's leave for a request to have more than one continuation."""

import sqlalchemy as sa
from sqlmodel import Field, SQLModel

from storage.states import State
from storage.tables.columns import link, partial, word


class Goal(SQLModel, table=True):
    __tablename__ = "goals"
    __table_args__ = (partial("ix_goals_open", "session_id", where="ended_at IS NULL"),)

    request_id: str = Field(primary_key=True, foreign_key="requests.id")
    session_id: int = link("sessions")
    allowed_by: str
    rounds: int
    """This many turns may follow the first without anyone being asked."""
    tokens: int | None = Field(sa_type=sa.BigInteger)
    """No further turn starts once the request has used this many tokens."""
    checking: str | None = Field(default=None, foreign_key="turns.id")
    """This turn has claimed to be done, and the project's check is due. Until it ends, the session keeps its folder."""
    check_passed: bool | None = None
    """This is the result of the latest check."""
    seen_state: State = word(State, default=State.QUEUED)
    """The goal's card was last brought up to date when its request was in this state."""
    ended_at: float | None = None
