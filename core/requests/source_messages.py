"""Compare the messages of a request with what the chat has now."""

import asyncio

from core.evidence import Gap, Source, Sources
from storage.values import RequestContent

_WORST_FIRST = (Source.RECALLED, Source.CHANGED, Gap.SOURCE_UNREACHABLE, Gap.SOURCE_FORBIDDEN, Source.SAME)


async def check(sources: Sources, source_id: str, sender: str, chat_id: str, content: RequestContent) -> Source | Gap:
    """A request that was joined from several messages is the same only if each of them is."""
    checks = (sources.check(it.id, sender, chat_id, it.canonical) for it in content.messages(source_id))
    return min(await asyncio.gather(*checks), key=_WORST_FIRST.index)
