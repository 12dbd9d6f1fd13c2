"""The audit can be read without the docs. The page and the terminal lay out the same events."""

import re
from datetime import date, datetime, timedelta

import pytest

from tests.engine.audit.working_day import HALF_DONE, LONG, SERVE
from tests.journeys.audit.store import Store, signed_in
from tests.journeys.world import ADMIN

STATUSES = ("held", "continued", "closed", "dismissed", "will_continue", "paused", "queued")


def shown(day, key, *options):
    return " ".join(day.store.out("audit", "show", key, *options).split())


def test_held_continued_closed_and_dismissed_work_are_told_apart(day):
    assert {it: day.store.ids("--status", it) for it in STATUSES} == {it: [getattr(day, it)] for it in STATUSES}
    assert day.store.ids("--state", "held") == [day.held, day.will_continue, day.continued, day.closed]
    assert re.search(rf"{day.continued}  continued", day.store.out("audit", "list"))


def test_a_request_names_its_parent_its_child_and_what_it_waits_on(day):
    assert f"The work goes on as a new request {day.dismissed}" in shown(day, day.continued)
    assert f"It carries on the held work of {day.continued}" in shown(day, day.dismissed)
    assert f"Waits on: {day.awaiting} That request is being worked on" in shown(day, day.queued)
    assert day.store.json("audit", "show", day.will_continue)["waits_on"] == [
        {"why": "background", "request_id": day.server, "command": SERVE}
    ]


def test_a_hold_shows_the_command_that_it_names_and_that_id_can_be_looked_up(day):
    assert f"command_failed: This command failed. {HALF_DONE}" in shown(day, day.held)
    assert f"{SERVE} It belongs to {day.server}" in shown(day, day.will_continue)
    (call,) = day.store.json("audit", "show", day.will_continue)["decisions"][-1]["refs"]
    assert day.store.json("audit", "show", call)["message_id"] == day.server


def test_each_call_has_its_trace_and_a_declined_one_never_ran(day):
    told = shown(day, day.held)
    assert "rm -rf backups [declined, never ran]" in told and "witness" not in told
    assert "It changed 1 file: schema.txt" in told and "It changed 1 file: orders.sql" in told
    assert "unfinished_work The agent reported that work remains." in told
    assert "It changed no file." in shown(day, day.chinese)
    assert "pip install ruff [waits for approval]" in shown(day, day.awaiting)
    assert "Bash [declined, never ran]: rm -rf backups" in day.store.out("audit", "export", "--format", "csv")


def test_a_dismissal_is_no_stop_and_a_kill_is_no_failure(day):
    dismissed, killed = shown(day, day.dismissed), shown(day, day.killed)
    assert f"Dismissed by {ADMIN}" in dismissed and not re.search("Stopped|stopped:", dismissed)
    assert "[ended with /kill, in the background]" in killed and "failed" not in killed


def test_the_timeline_has_what_was_really_asked(day):
    quoting = shown(day, day.quoting)
    assert re.search(r'It quotes this message \w+ ou_bystander.*: "Checkout has returned 502', quoting)
    assert '"It began with the last deploy."' in quoting
    assert re.search(r"Update the changelog\..*It now says \w+ Do NOT touch the changelog\.", shown(day, day.closed))
    assert len(day.store.json("audit", "show", day.closed)["edits"]) == 1


def test_a_reply_is_shown_when_it_arrived(day):
    (reply,) = day.store.json("audit", "show", day.late)["replies"]
    written, arrived = (datetime.fromisoformat(reply[key]) for key in ("at", "arrived_at"))
    assert arrived - written >= timedelta(minutes=10)
    assert re.search(
        rf"{arrived.astimezone():%H:%M:%S} The answer reached the chat \[1\d min late\]", shown(day, day.late)
    )
    assert "late" not in shown(day, day.chinese)


def test_a_different_reply_shows_the_difference(day):
    assert re.search(rf"Replies to . {day.reparented} . om_elsewhere", shown(day, day.reparented))
    assert re.search(r"https://a.example/x . https://b.example/x", shown(day, day.relinked))


def test_a_long_message_is_cut_short_unless_all_is_asked_for(day):
    assert f"{len(LONG) - 4000:,} more characters" in shown(day, day.long)
    assert "The last line." in shown(day, day.long, "--full")


def test_a_refused_stranger_is_listed_and_their_message_is_explained(day):
    (it,) = day.store.json("audit", "refused")
    assert (it["message_id"], it["sender"], it["text"], it["access"]) == (
        day.refused,
        "ou_stranger",
        "Let me in, please.",
        "open",
    )
    assert "Let me in, please." in day.store.out("audit", "refused")
    assert "was refused, because ou_stranger" in day.store.run("audit", "show", day.refused).stderr


def test_a_date_means_its_whole_day(day):
    asked = datetime.fromisoformat(day.store.json("audit", "show", day.held)["at"]).astimezone().date()
    assert day.held in day.store.ids("--since", str(asked), "--until", str(asked))
    assert day.held not in day.store.ids("--until", str(asked - timedelta(days=1)))
    assert day.store.ids("--since", str(date.today() + timedelta(days=2))) == []


def test_a_person_is_found_by_name_unless_others_have_it_too(day):
    assert day.store.ids("--person", "the team lead") == [day.held]
    assert "several people are called" in day.store.run("audit", "list", "--person", "A colleague").stderr


@pytest.mark.parametrize(
    ("words", "part"),
    [
        ("对账", "request"),
        ("csv 100%", "request"),
        ("übersicht", "request"),
        ("月度报表", "answer"),
        ("LEDGER_", "command"),
    ],
)
def test_the_search_finds_words_in_a_request_an_answer_or_a_command(day, words, part):
    (found,) = day.store.json("audit", "list", "--search", words)
    assert (found["message_id"], found["match"]["in"]) == (day.chinese, part)


@pytest.mark.parametrize("words", ["canonical", "\\n", "nThe", "l_dger", "对%单", "' OR 1=1 --", '"', "对账 changelog"])
def test_the_search_takes_its_words_as_text_and_never_finds_how_they_are_stored(day, words):
    assert day.store.ids("--search", words) == []


async def test_nothing_that_is_erased_can_be_found_and_every_page_still_opens(day, tmp_path):
    store = Store(tmp_path, day.store.file)
    store.execute("UPDATE contents SET salt = '', body = 'null'")
    assert [store.ids("--search", words) for words in ("对账", "null", "erased")] == [[]] * 3
    async with store.site() as site, signed_in(site) as http:
        for path in ("/needs", "/refused", *(f"/show?id={key}" for key in store.ids())):
            assert "[erased]" in await (await http.get(path, raise_for_status=True)).text()
