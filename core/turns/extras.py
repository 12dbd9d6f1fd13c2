"""Carrying to the chat what a turn produces beside its answer. Each thing is posted once, however often it is read."""

import asyncio
from collections.abc import Sequence
from dataclasses import dataclass

from core.agents.types import Image, TurnView
from core.questions import asides
from core.questions import worker as question_worker
from core.replies import notify
from core.sandbox.sandboxes import Sandboxes
from core.turns import send_file
from storage.db.database import Database, Tx
from storage.notice_types import NotCarried, NoticeBody, TooLongToAsk
from storage.queries import notices, requests
from storage.tables import Request, Turn

MAX_NAME_CHARACTERS = 200


@dataclass(frozen=True)
class Extras:
    db: Database
    sandboxes: Sandboxes

    async def carry(self, turn: Turn, view: TurnView, failed_servers: Sequence[str] = ()) -> None:
        for name in failed_servers:
            await self.db.write(tell_once, turn, f"server/{name}", NotCarried("server", name))
        for name in view.unshown:
            await self.db.write(tell_once, turn, f"item/{name}", NotCarried("item", name))
        for number, (call_id, subject) in enumerate(view.asides):
            if question_worker.too_long([subject]):
                too_long = TooLongToAsk(question_worker.MAX_SUBJECT_BYTES // 1000)
                await self.db.write(tell_once, turn, f"aside/{number}", too_long)
            else:
                await self.db.write(asides.pose, turn, number, call_id, subject)
        for number, image in enumerate(view.images):
            await self._send(turn, f"image/{number}", image)

    async def _send(self, turn: Turn, key: str, image: Image) -> None:
        if await self.db.read(notices.was_posted, send_file.card(turn, key)):
            return
        problem = image.problem
        if image.path:
            folder = await asyncio.to_thread(self.sandboxes.agent.images_folder, turn.thread_id)
            store = self.sandboxes.config.settings.data_dir
            try:
                await send_file.send(self.db, turn, key, folder, image.path, (), store)
                return
            except send_file.NotSendable as error:
                problem = str(error)
        await self.db.write(tell_once, turn, key, NotCarried("image", problem))


def tell_once(tx: Tx, seen: Turn, key: str, body: NoticeBody) -> None:
    card = f"extra/{seen.id}/{key[:MAX_NAME_CHARACTERS]}"
    if requests.still_live(tx, seen) and not notices.was_posted(tx, card):
        notify.tell(tx, tx.get_one(Request, seen.request_id), body, turn_id=seen.id, card=card)


def tell_of_refusal(tx: Tx, thread_id: str, request_id: str, body: NotCarried) -> None:
    if turn := requests.live_in_thread(tx, thread_id):
        tell_once(tx, turn, f"request/{request_id}", body)
