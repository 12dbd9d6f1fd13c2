"""The scripted model without its HTTP server."""

from bot.demo.model import Collect, Say, Wait


class FakeModel:
    """`direct` gives the script for a turn's first call, as it does for `ScriptedModel`."""

    url = "http://127.0.0.1:1/unused"

    def __init__(self, direct):
        self.calls, self._direct, self._scripts = [], direct, {}

    async def __aenter__(self):
        return self

    async def __aexit__(self, *_):
        pass

    async def respond(self, call):
        self.calls.append(call)
        if call.turn_id not in self._scripts:
            self._scripts[call.turn_id] = list(self._direct(call))
        steps = self._scripts[call.turn_id]
        while isinstance(step := steps.pop(0) if steps else Say("The script has ended."), Wait | Collect):
            if isinstance(step, Wait):
                step.reached.set()
                await step.gate.wait()
        return step
