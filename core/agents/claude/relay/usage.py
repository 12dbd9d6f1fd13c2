"""Counting the tokens of one turn. Claude Code's totals are for its whole process, so they are not used."""

from core.agents.claude.relay.process import Json
from storage.values import Usage

_STREAMED = ("input_tokens", "cache_creation_input_tokens", "cache_read_input_tokens", "output_tokens")
_IN_A_RESULT = ("inputTokens", "cacheCreationInputTokens", "cacheReadInputTokens", "outputTokens")


class Meter:
    def __init__(self) -> None:
        self._settled = self._total = Usage()
        self._responses: dict[str, Json] = {}
        """This has the counts of each response since the last result, which then gives their sum."""

    def hear(self, event: Json) -> Usage | None:
        """Return the turn's usage if this event has changed it."""
        match event:
            case {"type": "assistant", "message": {"id": str(response), "usage": dict(counts)}}:
                self._responses.setdefault(response, counts)
            case {"event": {"type": "message_delta", "usage": dict(counts)}, "api_message_id": str(response)}:
                self._responses[response] = self._responses.get(response, {}) | {k: v for k, v in counts.items() if v}
            case {"type": "result", "model_usage_since_last_result": dict(by_model)} if by_model:
                self._settled += sum((_usage(counts, _IN_A_RESULT) for counts in by_model.values()), Usage())
                self._responses.clear()
            case _:
                return None
        earlier = self._total
        self._total = sum((_usage(counts, _STREAMED) for counts in self._responses.values()), self._settled)
        return self._total if self._total != earlier else None


def _usage(counts: Json, names: tuple[str, ...]) -> Usage:
    fresh, written, cached, output = (int(counts.get(name) or 0) for name in names)
    return Usage(fresh + written + cached, cached, output)
