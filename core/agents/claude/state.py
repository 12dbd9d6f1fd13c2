"""What the relay says of a thread at one moment."""

from dataclasses import dataclass


@dataclass(frozen=True)
class ThreadState:
    loaded: bool = False
    newest: str | None = None
    """This is the native id of a loaded thread's newest turn."""
    active: bool = False
    awaits_model: bool = False
    running: tuple[str, ...] = ()
    """The commands of these calls are running."""
