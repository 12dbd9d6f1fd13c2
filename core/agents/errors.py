"""The errors that an adapter raises. The core tells them apart by type, and never by their text."""


class AgentError(Exception):
    """The agent or its runtime is at fault, and not Carryon."""


class Refused(AgentError):
    """The agent answered with an error, so the call had no effect."""


class ThreadHeld(Refused):
    """Another process has the thread open."""


class ThreadMissing(Refused):
    """The agent has stored nothing of the thread. That is so until the thread's first turn has arrived."""


class HistoryGone(Refused):
    """The thread had a history, and someone has removed it."""


class Disconnected(AgentError):
    """No answer came. The call may or may not have had its effect."""


class Unresponsive(Disconnected):
    """The agent gave no sign of life. Unlike a dropped connection, that is worth telling a chat that waits."""


class ThreadBusy(AgentError):
    """Another client's turn is running, and ours would steer it. This is waited out like an outage."""


class HistoryTooLong(AgentError):
    """The turn that was looked for lies further back than the adapter reads."""


class CannotStart(AgentError):
    """There is no runtime, and none may run. The message says why, and how to fix it."""


class CheckFailed(CannotStart):
    """The sandbox, the witness or the login does not work on this machine."""

    def __init__(self, cause: str, fix: str) -> None:
        super().__init__(f"{cause}\n{fix}")
        self.cause, self.fix = cause, fix


class LeftUnanswered(Exception):
    """The host raises this to give the agent no answer at all, not even a refusal."""


class ForkNotSent(Exception):
    """The fork was cancelled before it was asked for, so it does not exist."""


class ForkInputChanged(Exception):
    """The fork was made for another input, and may not be used for this one."""


class ForkAlreadyAdopted(Exception):
    """Another caller has taken the fork."""
