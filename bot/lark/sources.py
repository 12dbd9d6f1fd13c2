"""Checking for the core that a request's message still stands as it was received."""

from bot.lark import content
from bot.lark.api import LarkApi
from bot.lark.errors import LarkError, Trouble
from core.evidence import Gap, Source


class LarkSources:
    def __init__(self, api: LarkApi) -> None:
        self._api = api

    async def check(self, message_id: str, sender: str, chat_id: str, canonical: str) -> Source | Gap:
        try:
            item = await self._api.get(message_id)
        except LarkError as error:
            if error.trouble is Trouble.GONE:
                return Source.RECALLED
            may_pass = error.passing or error.trouble is Trouble.UNKNOWN_MESSAGE
            return Gap.SOURCE_UNREACHABLE if may_pass else Gap.SOURCE_FORBIDDEN
        if item.deleted:
            return Source.RECALLED
        # Lark sets `updated` on messages that nobody edited, so only the content can tell.
        written = content.read(item.msg_type, item.content, item.mentions or [])
        if not (written and item.sender.id and item.chat_id):
            return Gap.SOURCE_UNREACHABLE
        same = (item.sender.id, item.chat_id, written.ask.canonical) == (sender, chat_id, canonical)
        return Source.SAME if same else Source.CHANGED
