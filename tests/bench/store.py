"""A store of any size, filled by bulk inserts with what a team's requests leave behind. Its records are not chained.

Requests come about once an hour at every size, so a larger store has a longer past. Each filter has a common value
and a rare one. The rare values are those of five requests, spread over the whole past.
"""

import hashlib
import json
import random
import time
from collections import Counter, defaultdict
from dataclasses import asdict

import sqlalchemy as sa
from sqlmodel import SQLModel

from bot.lark import messages
from storage import migrations
from storage.db.database import connect

RECORDS_PER_REQUEST = 30
TASKS = (
    "Fix the flaky login test, then run the whole suite.",
    "Upgrade the payment SDK and note it in the changelog.",
    "Why does the nightly import take twice as long since Tuesday?",
    "Add a --dry-run option to the clean-up script.",
    "Rename the orders table, and write the migration.",
    "Review the open pull request for missing error handling.",
    "Translate the onboarding e-mails, then preview them.",
    "Find what still calls the v1 search API.",
)
RARE_WORDS = " 对账单 is due."
COMMANDS = ("git status --short", "rg -n TODO src", "pytest -q tests/unit", "ruff check .", "git diff --stat")
ANSWER = "I changed three files, and the tests pass. " * 12
EVIDENCE = {"rules": 1, "readback": {"findings": [], "excuses": []}, "gaps": []}
REASONS = {"effect_failed": 5, "blocked": 3, "budget_spent": 2, "workspace_changed": 1, "expired": 1}
_BLANKS = {"VARCHAR": "", "JSON": {}, "BOOLEAN": False}


def build(path, records):
    """Returns each request's id, time and filter values, oldest first."""
    engine = connect(path)
    migrations.upgrade(engine)
    filler, now, count, made = _Filler(), time.time(), records // RECORDS_PER_REQUEST, []
    rare = {count * tenth // 10 for tenth in (0, 2, 4, 6, 8)}
    with engine.execution_options(writes=True).begin() as connection:
        filler.add("runtimes")
        for number in range(count):
            filler.at = now - (count - number) * 3600 + filler.random.uniform(0, 3000)
            made.append(filler.request(number in rare, early=number < count // 3))
            while filler.ids["records"] < records * (number + 1) // count:
                filler.record("thread_loaded", None)
            if number % 500 == 0 or number == count - 1:
                for table in SQLModel.metadata.sorted_tables:
                    if rows := filler.rows.pop(table.name, None):
                        connection.execute(table.insert(), rows)
    engine.dispose()
    return made


def _blank(table):
    """A value for each column, whichever the table has."""
    return {it.name: None if it.nullable else _blank_of(it.type) for it in table.columns}


def _blank_of(kind):
    return kind.enums[0] if isinstance(kind, sa.Enum) else _BLANKS.get(str(kind).partition("(")[0], 0)


class _Filler:
    def __init__(self):
        self.random, self.rows, self.ids, self.sessions, self.at = random.Random(1), defaultdict(list), Counter(), {}, 0
        self.blanks = {name: _blank(table) for name, table in SQLModel.metadata.tables.items()}

    def add(self, table, **row):
        self.ids[table] += 1
        self.rows[table].append(self.blanks[table] | ({"id": self.ids[table]} if table != "work" else {}) | row)
        return self.ids[table]

    def record(self, kind, request, content=None, **facts):
        kept = digest = None
        if content is not None:
            salt, body = self.key(""), json.dumps(content, ensure_ascii=False)
            kept, digest = (
                self.add("contents", salt=salt, body=body),
                hashlib.sha256((salt + body).encode()).hexdigest(),
            )
        self.at += 0.5
        self.add(
            "records", at=self.at, kind=kind, request_id=request, facts=facts, content_id=kept, content_sha256=digest
        )
        return kept

    def key(self, prefix):
        return f"{prefix}{self.random.getrandbits(128):032x}"

    def pick(self, **weights):
        return self.random.choices([*weights], [*weights.values()])[0]

    def request(self, rare, early):
        it = {"id": self.key("om_"), "at": self.at} | (self.rare() if rare else self.usual(early))
        key, text, session = it["id"], self.random.choice(TASKS), self.session(it["chat"], it["project"])
        text += RARE_WORDS * rare
        entry = self.message(key, it, text)
        ask = self.record("requested", key, {"text": text, "canonical": text}, owner=it["person"], session=session)
        it["stop"] = self.key("om_") if it["state"] == "stopped" else None
        row = {"owner": it["person"], "state": it["state"], "created_at": it["at"], "stopped_by": it["stop"]}
        self.add("requests", id=key, source_id=key, entry_id=entry, session_id=session, content_id=ask, **row)
        self.tell(it, "receipt", messages.reaction("OnIt"), None)
        it["native"] = self.turn(key, session)
        it["reply"] = self.tell(it, "answer", messages.answer(ANSWER)[0], it["verdict"])
        if it["reason"]:
            self.hold(it, session)
        if it["stop"]:
            self.message(it["stop"], it, "/stop")
            self.record("stop_asked", key, by=it["stop"])
        self.record("moved", key, was="running", now=it["state"])
        return it

    def rare(self):
        names = {"chat": "oc_rare", "person": "ou_rare", "project": "rare"}
        return names | {"state": "unverified", "reason": "reply_unverified", "verdict": "different"}

    def usual(self, early):
        """The project "legacy" is busy in the first third of the past, and never again."""
        state = self.pick(done=78, held=13, failed=4, stopped=5)
        reason = self.pick(**REASONS) if state == "held" else "session_busy" if self.random.random() < 0.25 else None
        return {
            "chat": self.pick(oc_backend=5, oc_mobile=3, oc_data=2),
            "person": self.pick(ou_mei=4, ou_jonas=3, ou_priya=2, ou_tomas=1),
            "project": self.pick(shop=5, billing=3, **{"legacy" if early else "search": 6}),
            "state": state,
            "reason": reason,
            "verdict": self.pick(exact=9, equivalent=1),
        }

    def session(self, chat, project):
        if (chat, project) not in self.sessions or self.random.random() < 0.1:
            self.sessions[chat, project] = self.add(
                "sessions", chat_id=chat, project=project, agent="codex", closed_at=self.at
            )
        return self.sessions[chat, project]

    def message(self, key, it, text):
        event = {"sender": {"sender_id": {"open_id": it["person"]}}, "message": {"message_id": key, "content": text}}
        kept, chat = self.record("received", None, event, key=key), it["chat"]
        return self.add("inbox", kind="message", key=key, chat_id=chat, content_id=kept, consumed_at=self.at)

    def turn(self, key, session):
        native, began, items = self.key(""), self.at, []
        prompt = self.record("turn_intended", key, {"text": "…", "context": ""}, turn=key)
        self.record("moved", key, was="queued", now="running")
        self.record("turn_started", key, turn=key, native=native)
        for _ in range(9):
            call = self.key("call_")
            kept = self.record("witnessed", key, self.random.choice(COMMANDS), native=native, call=call, tool="Bash")
            seen = {"at": self.at, "native_turn_id": native, "call_id": call, "tool": "Bash"}
            self.add("witness", id=self.key(""), before=True, content_id=kept, **seen)
            self.add("witness", id=self.key(""), **seen)
            items.append([call, "completed", 0])
        self.record("turn_ended", key, turn=key, status="completed", items=items)
        row = {"kind": "first", "status": "completed", "number": self.ids["turns"], "prompt_id": prompt}
        when = {"started_at": began, "ended_at": self.at}
        self.add("turns", id=key, request_id=key, session_id=session, runtime_id=1, native_id=native, **row, **when)
        return native

    def hold(self, it, session):
        key, reason = it["id"], it["reason"]
        self.record("decided", key, evidence=EVIDENCE, reason=reason)
        decided = {"action": "hold", "reason": reason, "release": "person", "evidence": EVIDENCE}
        self.add("decisions", request_id=key, at=self.at, **decided)
        status = "held" if it["state"] == "held" and reason == "expired" else "closed"
        self.add("work", request_id=key, session_id=session, turn_id=key, status=status, reason=reason)
        self.tell(it, "work", messages.card("Held", "orange", [reason]), "exact")

    def tell(self, it, kind, message, verdict):
        key, message_id = it["id"], verdict and self.key("om_")
        row = {"chat_id": it["chat"], "reply_to": key, "request_id": key, "at": self.at}
        said = {"text": ANSWER} if kind == "answer" else {}
        notice = self.add("notices", kind=kind, content_id=self.record("notice", key, said, notice=kind), **row)
        row = {"content_id": self.record("reply_rendered", key, asdict(message), notice=notice), "verdict": verdict}
        if verdict:
            self.record("reply_sending", key)
            self.record("reply_sent", key, message=message_id)
            row["readback_id"] = self.record("reply_checked", key, {"body": {"content": message.json}}, verdict=verdict)
        self.add("replies", notice_id=notice, part=1, uuid=self.key(""), status="closed", message_id=message_id, **row)
        return message_id
