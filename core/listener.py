"""What Codex sends of its own accord: tool calls, questions, and word that a command has ended."""

from typing import Any

from config.live import LiveConfig
from core import tools
from core.codex.asking import KINDS, Asking
from core.codex.rpc import Incoming, Refused
from core.questions import Questions
from storage import questions, terminals, work
from storage.database import Database, Tx


async def handle(db: Database, config: LiveConfig, asker: Questions, runtime_id: int, message: Incoming) -> Any:
    params = message.params
    match message.method:
        case "item/tool/call":
            accepted, text = await tools.answer(db, config, params)
            return {"success": accepted, "contentItems": [{"type": "inputText", "text": text}]}
        case method if method in KINDS:
            return await asker.ask(runtime_id, str(message.id), Asking(KINDS[method], params))
        case "serverRequest/resolved":
            await db.insist(questions.withdraw, params["threadId"], str(params["requestId"]))
        case "item/completed" if params["item"]["type"] == "commandExecution":
            await db.insist(_command_ended, params["threadId"], params["item"]["id"])
        case method if message.id is not None:
            raise Refused(f"Carryon does not answer {method}")
    return None


def _command_ended(tx: Tx, thread_id: str, call_id: str) -> None:
    work.nudge_idle_thread(tx, thread_id)
    terminals.nudge(tx, call_id)
