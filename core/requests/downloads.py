"""Fetching what came with a request, before its first turn. Meanwhile its session takes no slot and no folder."""

from core.evidence import Sources
from core.requests.cancellation import unless_halted
from core.turns.next_turn import TurnJob
from storage.db.database import Database, Topic
from storage.states import TurnKind
from storage.values import Materials


class Downloads:
    def __init__(self, db: Database, sources: Sources) -> None:
        self._db, self._sources = db, sources
        self.sessions: set[int] = set()
        """These sessions are downloading. The scheduler passes over them."""
        self._fetched: dict[int, tuple[str, Materials]] = {}
        """For each session, this is what came with the request that is to start. Downloads spend quota."""

    def needed_for(self, job: TurnJob) -> bool:
        content, first = job.brief.content, job.slot.kind is TurnKind.FIRST and not job.brief.continues
        return first and bool(content.attachments or content.quoted) and self.result_for(job) is None

    async def fetch(self, job: TurnJob) -> None:
        """Raise `Halted` if the request is stopped or recalled first."""
        self.sessions.add(job.session.id)
        self._db.wake([Topic.TURNS])
        try:
            fetching = self._sources.fetch(job.request.source_id, job.brief.content)
            self._fetched[job.session.id] = job.request.id, await unless_halted(self._db, job.request.id, fetching)
        finally:
            self.sessions.discard(job.session.id)

    def result_for(self, job: TurnJob) -> Materials | None:
        request_id, materials = self._fetched.get(job.session.id, (None, None))
        return materials if request_id == job.request.id else None

    def forget(self, job: TurnJob) -> None:
        self._fetched.pop(job.session.id, None)
