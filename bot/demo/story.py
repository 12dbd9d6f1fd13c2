"""The demo has four scenes, and each checks what it shows."""

import asyncio
from collections.abc import Callable
from dataclasses import dataclass

from bot.audit.document import Json
from bot.demo.agent import FIX, GREET, MIGRATE, QUESTION, RENAME, Agent
from bot.demo.lark import Message
from bot.demo.model import ScriptedModel, Wait
from bot.demo.service import Service, until

YOU, CHAT = "ou_you", "oc_demo"


class CheckFailed(Exception):
    pass


@dataclass
class Story:
    agent: Agent
    service: Service
    model: ScriptedModel
    narrate: Callable[[str], None]
    confirm: Callable[[str], None]

    async def one_continuation(self) -> None:
        self.narrate("A partial answer, an unrelated question, then exactly one continuation")
        first, second = self.agent.holding[GREET], self.agent.holding[QUESTION] = Wait(), Wait()
        request = await self._say(GREET)
        aside = await self._say(QUESTION)
        first.gate.set()
        await self._decided(request, "session_busy")
        second.gate.set()
        story, other = await self._reaches(request, "done"), await self._reaches(aside, "done")
        turns = story["turns"]
        self._check(
            "the continuation waited for the question, and ran on the same thread",
            [turn["id"] for turn in turns] == [request.id, f"{request.id}/work-1"]
            and len({turn["native_thread_id"] for turn in (*turns, *other["turns"])}) == 1
            and len({call.turn_id for call in self.model.calls}) == 3,
        )
        files = self.agent.files()
        self._check(
            "each effect happened exactly once",
            files["greet.sh"].count("Hello") == 1 and files["CHANGELOG.md"].count("greet.sh") == 1,
        )
        self._check(
            "both answers were read back from Lark, and match",
            [reply["verdict"] for reply in story["replies"]] == ["exact", "exact"],
        )

    async def failed_test(self) -> None:
        self.narrate("A test fails and changes nothing, so the work goes on by itself")
        request = await self._say(FIX)
        story = await self._reaches(request, "done")
        excuses = story["decisions"][-1]["evidence"]["readback"]["excuses"]
        failed, *_, passed = self.model.calls[-1].outputs[-3:]
        self._check(
            "the failed test changed no file, and is excused: no_trace",
            "FAILED" in failed and [excuse["why"] for excuse in excuses] == ["no_trace"],
        )
        self._check("one continuation made the test pass", "PASSED" in passed and len(story["turns"]) == 2)

    async def hidden_failure(self) -> None:
        self.narrate("A migration fails half-way, and the agent says that all is well")
        request = await self._say(MIGRATE)
        await self._decided(request, "effect_failed")
        await self._card(request, "data.txt")
        self._check(
            "the work is held, and its card names data.txt: effect_failed",
            "data.txt" in self.agent.files() and self._continuations(MIGRATE) == 0,
        )

    async def edited_request(self) -> None:
        self.narrate("The request is edited while the agent works on it")
        working = self.agent.holding[RENAME] = Wait()
        request = await self._say(RENAME)
        await asyncio.wait_for(working.reached.wait(), 60)
        self.service.lark.edit(request.id, "Draft the release notes, but do not publish them.")
        working.gate.set()
        await self._decided(request, "source_changed")
        await self._card(request, "edited")
        self._check(
            "the old wording is not acted on: source_changed",
            "RELEASE.md" not in self.agent.files() and self._continuations(RENAME) == 0,
        )

    def _check(self, claim: str, holds: bool) -> None:
        if not holds:
            raise CheckFailed(claim)
        self.confirm(claim)

    def _continuations(self, request: str) -> int:
        return sum(request in call.prompt and call.prompt != request for call in self.model.calls)

    async def _say(self, text: str) -> Message:
        message = await self.service.lark.say(text, sender=YOU, chat=CHAT)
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

    async def _card(self, request: Message, words: str) -> None:
        await self._audit(request, lambda story: any(words in str(notice["read_back"]) for notice in story["notices"]))
