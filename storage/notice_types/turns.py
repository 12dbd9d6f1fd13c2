"""Notices that come from a turn."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

from storage import states, values
from storage.notice_types.base import Parameters
from storage.states import (
    ClickResult,
    DiscussionGap,
    NoticeKind,
    QuestionStatus,
    Reason,
    TurnStatus,
)


@dataclass(frozen=True)
class DiscussionUnread(Parameters):
    kind = NoticeKind.DISCUSSION_UNREAD
    why: DiscussionGap


@dataclass(frozen=True)
class LeftOut(Parameters):
    kind = NoticeKind.LEFT_OUT
    things: Sequence[tuple[str, str]]
    """Each pair names a thing that could not be passed on, and says why."""


@dataclass(frozen=True)
class Progress(Parameters):
    kind = NoticeKind.PROGRESS
    seconds: float
    step: values.Step | None
    ended: TurnStatus | None
    recap: values.Recap | None = None
    changed: values.FilesChanged | None = None
    """This is set once the turn has ended."""
    owner_name: str | None = None


@dataclass(frozen=True)
class ProviderSlow(Parameters):
    kind = NoticeKind.PROVIDER_SLOW
    provider: str | None
    seconds: float
    retrying: bool


@dataclass(frozen=True)
class Question(Parameters):
    kind = NoticeKind.QUESTION
    id: str
    status: QuestionStatus
    owner: str
    subject: values.Subject
    # These are set while the question is open.
    seconds: float = 0
    admin_only: bool = False
    in_group: bool = False
    # These are set once it is closed.
    answer: values.Answer | None = None
    by: str | None = None
    by_name: str | None = None


@dataclass(frozen=True)
class TooLongToAsk(Parameters):
    kind = NoticeKind.TOO_LONG_TO_ASK
    kilobytes: int


Obstacle = Literal["hidden", "missing", "unclear"]


@dataclass(frozen=True)
class CannotAllow(Parameters):
    kind = NoticeKind.CANNOT_ALLOW
    why: Obstacle
    path: str


Uncarried = Literal["request", "item", "image", "sign_in", "form", "server"]


@dataclass(frozen=True)
class NotCarried(Parameters):
    kind = NoticeKind.NOT_CARRIED
    why: Uncarried
    name: str
    """This names the request, the item's type or the MCP server. For an image, it is the cause."""


@dataclass(frozen=True)
class Response(Parameters):
    kind = NoticeKind.RESPONSE
    response: ClickResult


@dataclass(frozen=True)
class Answer(Parameters):
    kind = NoticeKind.ANSWER
    text: str
    compacted: bool
    folder: str = ""
    """The turn ran here, so paths are shown relative to it."""
    unsent_images: Sequence[str] = ()
    """The answer names these paths of images, which could not be sent."""


@dataclass(frozen=True)
class File(Parameters):
    kind = NoticeKind.FILE
    file: dict[str, str]
    """This has the file's `name`, and either its `text` or the `path` of a copy."""


@dataclass(frozen=True)
class Failure(Parameters):
    kind = NoticeKind.FAILURE
    cause: states.Failure
    detail: str
    ran: Sequence[str] = ()
    unknown: Sequence[str] = ()
    changed: values.FilesChanged | None = None
    """This is None if no turn ran."""
    waited: bool = False
    """The provider was waited for, as long as that is allowed."""
    result: values.CheckResult | None = None
    """This command failed while the session's worktree was being prepared."""


@dataclass(frozen=True)
class NotStarted(Parameters):
    kind = NoticeKind.NOT_STARTED
    reason: Reason


@dataclass(frozen=True)
class GitDisarmed(Parameters):
    kind = NoticeKind.GIT_DISARMED
    files: Sequence[str]
