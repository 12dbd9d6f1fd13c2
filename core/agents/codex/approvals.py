"""Codex asks a person in four ways. Each request is parsed into subjects, and their answers are put into its form."""

from collections.abc import Sequence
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


def subjects(kind: QuestionKind, params: dict[str, Any]) -> tuple[Subject, ...]:
    """The request for a patch does not hold the patch, so its subject has no text."""
    if kind is QuestionKind.INPUT:
        return tuple(map(_question, params["questions"]))
    if asked := params.get("networkApprovalContext"):
        return (Subject(QuestionKind.PERMISSIONS, host=asked["host"]),)
    wanted = params.get("permissions") or params.get("additionalPermissions") or {}
    network = bool((wanted.get("network") or {}).get("enabled"))
    paths = _paths(wanted.get("fileSystem") or {})
    paths += (("write", params["grantRoot"]),) if params.get("grantRoot") else ()
    return (Subject(kind, params.get("command") or "", params.get("reason"), params.get("cwd"), network, paths),)


def response(kind: QuestionKind, params: dict[str, Any], answers: Sequence[Answer]) -> dict[str, Any]:
    """With no answers, the response declines."""
    if kind is QuestionKind.INPUT:
        given = zip(params["questions"], answers, strict=False)
        return {"answers": {raw["id"]: {"answers": [answer.text or _NO_SECRETS]} for raw, answer in given}}
    choice = answers[0].choice if answers else None
    if kind is not QuestionKind.PERMISSIONS:
        return {"decision": _DECISIONS.get(choice or Choice.DECLINE, "decline")}
    return {
        "permissions": params["permissions"] if choice in _DECISIONS else {},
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
