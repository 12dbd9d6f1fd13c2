"""These events show what the planner decided about remaining work, and on what grounds."""

from collections.abc import Iterator

from bot.audit import meanings
from bot.audit.document import Json
from bot.audit.meanings import Term
from bot.audit.timeline.moment import Link, Moment, Point
from bot.audit.wording import present

_HEADINGS = {"person": "Held for a person", "itself": "Waiting to continue", "closed": "The remaining work was closed"}


def decisions(story: Json) -> Iterator[Moment]:
    for decision in story["decisions"]:
        evidence, reason, release = decision["evidence"], decision["reason"], decision["released_by"]
        if reason == "stopped" and any(it["dismissal"] for it in story["interventions"]):
            continue  # It only carries out the dismissal, which has its own event.
        repeated = story["superseded_by"] if reason == "superseded" else None
        yield Moment(
            decision["at"],
            _HEADINGS[release] if reason else "Continued automatically",
            "good" if not reason else "plain" if release == "closed" else "warn",
            terms=[*meanings.terms("reason", reason), *meanings.terms("gap", *evidence["gaps"])],
            points=list(_points(decision, story)),
            notes=present(meanings.of("release", release) if reason else "Carryon found nothing half done."),
            links=[Link("It was asked again in", repeated)] if repeated else [],
            raw={f"The evidence, for rules version {decision['rules']}": evidence},
        )


def _points(decision: Json, story: Json) -> Iterator[Point]:
    readback = decision["evidence"]["readback"] or {"findings": [], "excuses": []}
    grounds = [("finding", it["what"], it["ref"]) for it in readback["findings"]]
    for table, code, ref in grounds + [("excuse", it["why"], it["ref"]) for it in readback["excuses"]]:
        found = decision["refs"].get(ref) or {"request_id": story["message_id"], "command": None}
        link = None if found["request_id"] == story["message_id"] else Link("It belongs to", found["request_id"])
        yield Point(Term(code, meanings.of(table, code)), found["command"] or ref, link)
