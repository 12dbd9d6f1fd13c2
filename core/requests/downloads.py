"""Fetching what came with a request, before its first turn. If that takes long, its session gives up its slot."""

import asyncio
from dataclasses import replace

from config.live import LiveConfig
from core.evidence import Sources
from core.requests import discussion
from core.requests.cancellation import unless_halted
from core.turns.next_turn import TurnJob
from storage.db.database import Database, Topic
from storage.queries import discussions
from storage.states import TurnKind
from storage.values import Discussion, Materials

KEEP_PLACE_SECONDS = 2
"""Every request in a group fetches something. Within this time, it does not lose its folder to a later request."""


class Downloads:
    def __init__(self, db: Database, config: LiveConfig, sources: Sources) -> None:
        self._db, self._config, self._sources = db, config, sources
        self.sessions: set[int] = set()
        """These sessions have been downloading for a while. The scheduler passes over them."""
        self._fetched: dict[int, tuple[int, Materials]] = {}
        """For each session, this is what came with the request that is to start. Downloads spend quota.

        It is kept with the id of the request's content, which changes when another message joins.
        """

    def needed_for(self, job: TurnJob) -> bool:
        content, first = job.brief.content, job.slot.kind is TurnKind.FIRST and not job.brief.continues
        wanted = content.needs_fetching or discussion.is_wanted(job, self._config.settings)
        return first and bool(wanted) and self.result_for(job) is None

    async def fetch(self, job: TurnJob) -> None:
        """Raise `Halted` if the request is stopped or recalled first."""
        timer = asyncio.get_running_loop().call_later(KEEP_PLACE_SECONDS, self._step_aside, job.session.id)
        try:
            materials = await unless_halted(self._db, job.request.id, self._materials(job))
            self._fetched[job.session.id] = job.request.content_id, materials
        finally:
            timer.cancel()
            self.sessions.discard(job.session.id)

    def result_for(self, job: TurnJob) -> Materials | None:
        content_id, materials = self._fetched.get(job.session.id, (None, None))
        return materials if content_id == job.request.content_id else None

    def forget(self, job: TurnJob) -> None:
        self._fetched.pop(job.session.id, None)

    def _step_aside(self, session_id: int) -> None:
        self.sessions.add(session_id)
        self._db.wake([Topic.TURNS])

    async def _materials(self, job: TurnJob) -> Materials:
        content, materials = job.brief.content, Materials({})
        if content.needs_fetching:
            materials = await self._sources.fetch(job.request.source_id, content)
        return replace(materials, discussion=await self._discussion(job))

    async def _discussion(self, job: TurnJob) -> Discussion | None:
        """A turn that takes the place of a refused one is given the same messages."""
        settings = self._config.settings
        if not discussion.is_wanted(job, settings):
            return None
        if stored := await self._db.read(discussions.of_request, job.request.id):
            return stored
        unseen = await self._db.read(discussion.unseen, job, settings.chat.context_messages)
        return await self._sources.fetch_discussion(unseen)
