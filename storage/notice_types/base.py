"""What all notices have in common."""

from typing import ClassVar

from storage.states import NoticeKind


class Parameters:
    kind: ClassVar[NoticeKind]


NoticeBody = NoticeKind | Parameters
"""This is all that a notice says: its parameters, or its kind if that has none."""
