"""The demo has four scenes, and each checks what it shows."""

import asyncio
from collections.abc import Callable
from dataclasses import dataclass

from bot.audit.document import Json
from bot.demo import terminal, words
from bot.demo.agent import Agent
from bot.demo.cast import STORY_CHAT, STORY_PERSON
from bot.demo.lark import Message
from bot.demo.model import ScriptedModel, Wait
from bot.demo.project import FILES, Project
from bot.demo.service import Service, until
from bot.words import Words


class CheckFailed(Exception):
    pass


@dataclass
class Story:
    agent: Agent
    project: Project
    service: Service
    model: ScriptedModel

    async def one_continuation(self) -> None:
        first, second = self._hold("greet"), self._hold("files")
        request = await self._say("greet")
        aside = await self._say("files")
        first.gate.set()
        await self._decided(request, "session_busy")
        second.gate.set()
        story, other = await self._reaches(request, "done"), await self._reaches(aside, "done")
        turns = story["turns"]
        self._check(
            "same_thread",
            [turn["id"] for turn in turns] == [request.id, f"{request.id}/work-1"]
            and len({turn["native_thread_id"] for turn in (*turns, *other["turns"])}) == 1
            and len({call.turn_id for call in self.model.calls}) == 3,
        )
        files = self.project.files()
        self._check(
            "once",
            files["greet.sh"].count("Hello") == 1 and files["CHANGELOG.md"].count("greet.sh") == 1,
        )
        self._check(
            "read_back",
            [reply["verdict"] for reply in story["replies"]] == ["exact", "exact"],
        )

    async def failed_test(self) -> None:
        request = await self._say("fix")
        story = await self._reaches(request, "done")
        excuses = story["decisions"][-1]["evidence"]["readback"]["excuses"]
        failed, *_, passed = self.model.calls[-1].outputs[-3:]
        self._check(
            "excused",
            "FAILED" in failed and [excuse["why"] for excuse in excuses] == ["no_trace"],
        )
        self._check("passes", "PASSED" in passed and len(story["turns"]) == 2)

    async def hidden_failure(self) -> None:
        request = await self._say("migrate")
        await self._decided(request, "effect_failed")
        await self._card(request, "data.txt")
        self._check(
            "held",
            self.project.files()["data.txt"] != FILES["data.txt"] and self._continuations("migrate") == 0,
        )

    async def edited_request(self) -> None:
        working = self._hold("release")
        request = await self._say("release")
        await asyncio.wait_for(working.reached.wait(), 60)
        self.service.lark.edit(request.id, self._words("story", "edit"))
        working.gate.set()
        await self._decided(request, "source_changed")
        await self._card(request, Words.of(self.agent.language)("reason.source_changed"))
        self._check(
            "not_acted_on",
            "RELEASE.md" not in self.project.files() and self._continuations("release") == 0,
        )

    def _words(self, table: str, key: str) -> str:
        return str(words.of(self.agent.language)[table][key])

    def _hold(self, task: str) -> Wait:
        return self.agent.holding.setdefault(self._words("request", task), Wait())

    def _check(self, claim: str, holds: bool) -> None:
        if not holds:
            raise CheckFailed(self._words("story", claim))
        terminal.confirm(self._words("story", claim))

    def _continuations(self, task: str) -> int:
        request = self._words("request", task)
        return sum(request in call.prompt and call.prompt != request for call in self.model.calls)

    async def _say(self, task: str) -> Message:
        message = await self.service.lark.say(self._words("request", task), sender=STORY_PERSON, chat=STORY_CHAT)
        await self._audit(message, lambda _: True)  # On a busy machine the message may have to be delivered again.
        return message

    async def _audit(self, request: Message, wanted: Callable[[Json], bool]) -> Json:
        async def look() -> Json | None:
            story = await self.service.audit(request.id)
            return story if story and wanted(story) else None

        return await until(look)

    async def _reaches(self, request: Message, state: str) -> Json:
        return await self._audit(request, lambda story: story["state"] == state)

    async def _decided(self, request: Message, reason: str) -> None:
        await self._audit(request, lambda story: any(made["reason"] == reason for made in story["decisions"]))

    async def _card(self, request: Message, text: str) -> None:
        await self._audit(request, lambda story: any(text in str(notice["read_back"]) for notice in story["notices"]))
