"""The server that plays one script for each turn, in whichever API the agent speaks."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Protocol, Self

from aiohttp import web

from bot.demo.model import messages, responses
from bot.demo.model.call import Call
from bot.demo.model.steps import Fail, Say, Script, Step, Then, Tool, Wait


class Api(Protocol):
    async def read(self, request: web.Request) -> Call: ...
    def expand(self, step: Step, call: Call) -> list[Step] | None: ...
    def answer(self, step: Say | Tool | Script, call: Call) -> web.Response: ...
    def failure(self, step: Fail) -> web.Response: ...


class ScriptedModel:
    """This serves at `url` inside an `async with` block. On a turn's first call, `direct` returns its script."""

    url: str

    def __init__(self, direct: Callable[[Call], Sequence[Step]]) -> None:
        self.calls: list[Call] = []
        self.objection: Callable[[Call], Fail | None] = lambda _: None
        """This stands for the provider's own rules. A call that they refuse uses up no script."""
        self._direct = direct
        self._scripts: dict[str, list[Step]] = {}
        app = web.Application(client_max_size=256 * 1024 * 1024)
        app.router.add_post("/v1/responses", partial(self._respond, responses))
        app.router.add_post("/v1/messages", partial(self._respond, messages))
        app.router.add_post("/v1/images/generations", responses.generate_image)
        app.router.add_get("/v1/models", responses.list_no_models)
        self._runner = web.AppRunner(app, access_log=None, shutdown_timeout=0.05)

    async def __aenter__(self) -> Self:
        await self._runner.setup()
        await web.TCPSite(self._runner, "127.0.0.1", 0).start()
        self.url = f"http://127.0.0.1:{self._runner.addresses[0][1]}/v1"
        return self

    async def __aexit__(self, *_: object) -> None:
        await self._runner.cleanup()

    async def _respond(self, api: Api, request: web.Request) -> web.Response:
        self.calls.append(call := await api.read(request))
        if refusal := self.objection(call):
            return api.failure(refusal)
        if call.turn_id not in self._scripts:
            self._scripts[call.turn_id] = list(self._direct(call))
        steps = self._scripts[call.turn_id]
        while True:
            step = steps.pop(0) if steps else Say("The script has ended.")
            if isinstance(step, Wait):
                step.reached.set()
                await step.gate.wait()
            elif isinstance(step, Then):
                steps[:0] = step.choose(call)
            elif isinstance(step, Fail):
                steps.insert(0, step)  # If the agent retries, it gets the same failure.
                return api.failure(step)
            elif (instead := api.expand(step, call)) is not None:
                steps[:0] = instead
            elif isinstance(step, Say | Tool | Script):
                return api.answer(step, call)
