"""This module simulates the developer console. A change made there takes effect only once a version is published."""

from collections.abc import Callable

from .tenant import Tenant


class Console:
    def __init__(self, tenant: Tenant) -> None:
        self._tenant = tenant
        self._draft: list[Callable[[], None]] = []

    def add_scope(self, scope: str) -> None:
        self._draft.append(lambda: self._tenant.scopes.add(scope))

    def add_bot_feature(self) -> None:
        self._draft.append(lambda: setattr(self._tenant, "has_bot", True))

    def widen_availability(self) -> None:
        self._draft.append(self._tenant.unavailable_chats.clear)

    def allow_external_chats(self) -> None:
        self._draft.append(self._tenant.external_chats.clear)

    def publish(self) -> None:
        while self._draft:
            self._draft.pop(0)()
