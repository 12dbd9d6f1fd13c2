"""Makes a step of the product fail every time, for the requests whose kind says so."""

from core.continuation.worker import ContinuationWorker
from core.turns import outcome, prompts
from storage.queries import requests


class Doomed(Exception):
    pass


def _fail(owner, name, kind, words_of):
    """`words_of` finds the request's words among the function's arguments."""
    original = getattr(owner, name)

    def failing(*args, **kwargs):
        if f"({kind})" in words_of(*args):
            raise Doomed
        return original(*args, **kwargs)

    setattr(owner, name, failing)


def install():
    _fail(requests, "create", "unreadable", lambda _, __, ___, content, *____: content.text)
    _fail(prompts, "build", "unstartable", lambda job, *_: job.brief.content.text)
    _fail(ContinuationWorker, "_gather", "unplannable", lambda _, __, facts, *___: facts.content.text)
    _fail(outcome, "of", "unfollowable", lambda turn, *_: turn.answer if turn else "")
