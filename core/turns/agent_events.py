"""What Codex sends of its own accord: tool calls, questions, and word that a command has ended."""

from functools import partial
from typing import Any

import structlog

from config.live import LiveConfig
from core import retry
from core.agents.codex.approvals import KINDS, Asking
from core.agents.codex.rpc import Incoming
from core.agents.errors import LeftUnanswered, Refused
from core.continuation import actions as work_actions
from core.give_up import engine as give_up
from core.questions import actions as question_actions
from core.questions.worker import QuestionWorker
from core.terminals import actions as terminal_actions
from core.turns import tools
from storage.db.database import Database, Tx

log = structlog.get_logger()


async def handle(db: Database, config: LiveConfig, asker: QuestionWorker, runtime_id: int, message: Incoming) -> Any:
    """Any error in reply counts as a person's "no", so one is sent only once the message has been given up."""
    answer, answers = partial(_answer, db, config, asker, runtime_id, message), (Refused, LeftUnanswered)
    try:
        return await retry.persist(db, give_up.CALLS, (message.method, id(message)), answer, answers)
    except answers:
        raise
    except Exception as error:
        log.error("job_given_up", worker=give_up.CALLS, key=message.method)
        thread_id = str(message.params.get("threadId")) if isinstance(message.params, dict) else ""
        await db.write_retrying(give_up.unanswered, thread_id, message.id is not None, type(error).__name__)
        if message.id is not None:
            await db.write_retrying(question_actions.withdraw, thread_id, str(message.id))
        raise Refused("Carryon could not handle this request") from None


async def _answer(db: Database, config: LiveConfig, asker: QuestionWorker, runtime_id: int, message: Incoming) -> Any:
    params = message.params
    match message.method:
        case "item/tool/call":
            accepted, text = await tools.answer(db, config, params)
            return {"success": accepted, "contentItems": [{"type": "inputText", "text": text}]}
        case method if method in KINDS:
            return await asker.ask(runtime_id, str(message.id), Asking(KINDS[method], params))
        case "serverRequest/resolved":
            await db.write(question_actions.withdraw, params["threadId"], str(params["requestId"]))
        case "item/completed" if params["item"]["type"] == "commandExecution":
            await db.write(_command_ended, params["threadId"], params["item"]["id"])
        case method if message.id is not None:
            raise Refused(f"Carryon does not answer {method}")
    return None


def _command_ended(tx: Tx, thread_id: str, call_id: str) -> None:
    work_actions.replan_idle_thread(tx, thread_id)
    terminal_actions.recheck(tx, call_id)
