"""These queries say which agent a job is for. Each takes the key of one worker."""

from sqlalchemy import BindParameter, bindparam
from sqlmodel import col, select

from storage.db.database import Tx
from storage.tables import DeferredCommand, Fork, Question, Request, Session, Terminal, Turn

_KEY: BindParameter[object] = bindparam("key")
_AGENT = select(Session.agent)
_TURNS = _AGENT.join(Turn)

_OF_SESSION = _AGENT.where(Session.id == _KEY)
_OF_REQUEST = _AGENT.join(Request).where(Request.id == _KEY)
_OF_TURN = _TURNS.where(Turn.id == _KEY)
_OF_QUESTION = _TURNS.join(Question).where(Question.id == _KEY)
_OF_TERMINAL = _TURNS.join(Terminal).where(Terminal.id == _KEY)
_OF_FORK = _AGENT.join(Fork, col(Fork.session_id) == Session.id).where(Fork.id == _KEY)
_OF_COMMAND = select(DeferredCommand.agent).where(DeferredCommand.id == _KEY)


def of_session(tx: Tx, session_id: int) -> str:
    return tx.all(_OF_SESSION, key=session_id)[0]


def of_request(tx: Tx, request_id: str) -> str:
    return tx.all(_OF_REQUEST, key=request_id)[0]


def of_turn(tx: Tx, turn_id: str) -> str:
    return tx.all(_OF_TURN, key=turn_id)[0]


def of_question(tx: Tx, question_id: str) -> str:
    return tx.all(_OF_QUESTION, key=question_id)[0]


def of_terminal(tx: Tx, terminal_id: int) -> str:
    return tx.all(_OF_TERMINAL, key=terminal_id)[0]


def of_fork(tx: Tx, fork_id: str) -> str:
    return tx.all(_OF_FORK, key=fork_id)[0]


def of_command(tx: Tx, command_id: int) -> str:
    return tx.all(_OF_COMMAND, key=command_id)[0]
