"""Codex's four ways of asking a person: each request parsed into subjects, and their answers put back into its form."""

from dataclasses import dataclass
from typing import Any

from storage.states import Choice, QuestionKind
from storage.values import Answer, Subject

KINDS = {
    "item/commandExecution/requestApproval": QuestionKind.COMMAND,
    "item/fileChange/requestApproval": QuestionKind.PATCH,
    "item/permissions/requestApproval": QuestionKind.PERMISSIONS,
    "item/tool/requestUserInput": QuestionKind.INPUT,
}
_DECISIONS = {Choice.ALLOW: "accept", Choice.ALLOW_FOR_SESSION: "acceptForSession"}
_NO_SECRETS = "Not asked: secrets must not be typed into a chat. An admin can pass one on in the project's `env`."


@dataclass(frozen=True)
class Asking:
    kind: QuestionKind
    params: dict[str, Any]

    def subjects(self, witnessed: str | None) -> list[Subject]:
        """Empty if there is nothing to show. A patch's request does not hold the patch; its witness record does."""
        params = self.params
        if self.kind is QuestionKind.INPUT:
            return [_question(raw) for raw in params["questions"]]
        text = params.get("command") or witnessed or ""
        wanted = params.get("permissions") or params.get("additionalPermissions") or {}
        network = bool((wanted.get("network") or {}).get("enabled") or params.get("networkApprovalContext"))
        paths = _paths(wanted.get("fileSystem") or {})
        paths += (("write", params["grantRoot"]),) if params.get("grantRoot") else ()
        shown = (network or paths) if self.kind is QuestionKind.PERMISSIONS else text
        return [Subject(self.kind, text, params.get("reason"), params.get("cwd"), network, paths)] if shown else []

    def response(self, answers: list[Answer]) -> dict[str, Any]:
        """With no answers, it declines."""
        if self.kind is QuestionKind.INPUT:
            given = zip(self.params["questions"], answers, strict=False)
            return {"answers": {raw["id"]: {"answers": [answer.text or _NO_SECRETS]} for raw, answer in given}}
        choice = answers[0].choice if answers else None
        if self.kind is not QuestionKind.PERMISSIONS:
            return {"decision": _DECISIONS.get(choice or Choice.DECLINE, "decline")}
        return {
            "permissions": self.params["permissions"] if choice in _DECISIONS else {},
            "scope": "session" if choice is Choice.ALLOW_FOR_SESSION else "turn",
        }


def _question(raw: dict[str, Any]) -> Subject:
    options = tuple((option["label"], option["description"]) for option in raw.get("options") or ())
    return Subject(QuestionKind.SECRET if raw.get("isSecret") else QuestionKind.INPUT, raw["question"], options=options)


def _paths(wanted: dict[str, Any]) -> tuple[tuple[str, str], ...]:
    paths = [(access, path) for access in ("read", "write") for path in wanted.get(access) or ()]
    for entry in wanted.get("entries") or ():
        place = entry["path"]
        paths.append((entry["access"], place.get("path") or place.get("pattern") or str(place["value"])))
    return tuple(dict.fromkeys(paths))
