"""The demo's model works out from a turn's prompt which task is meant, and plays its script."""

import json
import re
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path

from bot.demo import scripts, words
from bot.demo.model import Call, Say, Step, Wait
from bot.demo.project import Project

_QUOTED_REQUEST = re.compile(r'^ "request": (".*"),$', re.MULTILINE)
_DATA = re.compile(r"\n\n[\[{]\n")
# A goal ends only when the project's test passes, whatever its task was.
_FAILED_CHECK = re.compile(r'^ "remaining": ".*FAILED', re.MULTILINE)
_REVIEW = re.compile(r'\AReview .* This turn is read-only|^ "review": \{', re.MULTILINE)


@dataclass
class Agent:
    language: str
    holding: dict[str, Wait] = field(default_factory=dict)
    """A scene keeps these turns running, so that no scene depends on timing. The key is the turn's prompt."""

    def direct(self, call: Call) -> Sequence[Step]:
        if call.converts:
            return [Say(json.dumps(scripts.typed_form(call.last_answer, self.language)))]
        assert call.folder, "each agent names its folder"
        quoted = _QUOTED_REQUEST.search(call.prompt)
        turn = scripts.Turn(call, Project(Path(call.folder)), self.language, follows_up=bool(quoted))
        # Attachments and a group's earlier messages follow the request as data, and are not requests themselves.
        request = _DATA.split(json.loads(quoted[1]) if quoted else call.prompt)[0]
        task = "fix" if _FAILED_CHECK.search(call.prompt) else _task_in(request)
        script = scripts.review if _REVIEW.search(call.prompt) else scripts.TASKS.get(task)
        pause = [self.holding.pop(call.prompt)] if call.prompt in self.holding else []
        return [*pause, *(script(turn) if script else [turn.say("unknown")])]


def _task_in(request: str) -> str:
    """Someone who types a suggestion may change its case, or leave out its full stop."""
    known = (entry for language in words.LANGUAGES for entry in words.of(language)["request"].items())
    return next((task for task, text in known if text.rstrip(".?。？").casefold() in request.casefold()), "")
