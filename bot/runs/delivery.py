"""This module reads one call to a trigger, as GitHub, GitLab or a script sends it."""

import contextlib
import hashlib
import hmac
import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from urllib.parse import unquote_plus

from pydantic_core import from_json

_EVENT = re.compile(r"[A-Za-z][A-Za-z_ ]{0,59}")
_FORM = "payload="
"""This begins the body when GitHub sends its JSON as a form, which it does by default."""


class NotJson(Exception):
    pass


@dataclass(frozen=True)
class Delivery:
    headers: Mapping[str, str]
    body: bytes

    def proves(self, secret: str) -> bool:
        """Every way is checked, and digests are compared, so the time taken does not even reveal a length."""
        scheme, _, token = self._header("Authorization").partition(" ")
        signature = "sha256=" + hmac.new(secret.encode(), self.body, "sha256").hexdigest()
        pairs = [
            (token.strip() if scheme.lower() == "bearer" else "", secret),
            (self._header("X-Gitlab-Token"), secret),
            (self._header("X-Hub-Signature-256"), signature),
        ]
        return sum(hmac.compare_digest(_digest(given), _digest(expected)) for given, expected in pairs) > 0

    @property
    def key(self) -> str | None:
        """Return what stays the same when this delivery is repeated."""
        if key := self._header("Idempotency-Key") or self._header("X-GitHub-Delivery"):
            return key
        # An older GitLab sends only this, and gives the same one to events that a webhook has caused in turn.
        event = self._header("X-Gitlab-Event-UUID")
        return f"{event}/{hashlib.sha256(self.body).hexdigest()}" if event else None

    @property
    def event(self) -> str:
        """The chat is shown this, so only a plain name is taken."""
        name = self._header("X-GitHub-Event") or self._header("X-Gitlab-Event")
        return name if _EVENT.fullmatch(name) else ""

    @property
    def is_ping(self) -> bool:
        return self._header("X-GitHub-Event") == "ping"

    @property
    def text(self) -> str:
        text = self.body.decode("utf-8-sig", "replace")
        return unquote_plus(text.removeprefix(_FORM)) if text.startswith(_FORM) and "&" not in text else text

    def failed_field(self, wanted: Mapping[str, Sequence[object]]) -> str | None:
        """Return the first field that has none of its wanted values. Raise NotJson if there are no fields to read."""
        with contextlib.suppress(ValueError):
            body = from_json(self.text) if wanted else None
            return next((path for path, values in wanted.items() if not _has(body, path, values)), None)
        raise NotJson

    def _header(self, name: str) -> str:
        return self.headers.get(name, "")


def _digest(text: str) -> bytes:
    return hashlib.sha256(text.encode(errors="surrogatepass")).digest()


def _has(body: object, path: str, values: Sequence[object]) -> bool:
    """Python takes true for 1, and JSON does not."""
    found = list(_values_at(body, path.split(".")))
    return any(it == value and isinstance(it, bool) == isinstance(value, bool) for it in found for value in values)


def _values_at(node: object, steps: Sequence[str]) -> Iterator[object]:
    """A list stands for each of its items."""
    if isinstance(node, list):
        for item in node:
            yield from _values_at(item, steps)
    elif not steps:
        yield node
    elif isinstance(node, dict) and steps[0] in node:
        yield from _values_at(node[steps[0]], steps[1:])
