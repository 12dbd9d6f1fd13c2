"""A question is answered by a click, by a typed reply, or by its timeout. The first of these wins."""

import re
import time

from config.settings import Settings
from core.access import rule
from core.questions import actions as question_actions
from core.questions import asides, who_may_approve
from core.questions.who_may_approve import Objection
from core.replies import notify
from core.stops import actions as stop_actions
from storage import notice_types
from storage.db.database import Tx
from storage.queries import notices, questions, takeovers
from storage.states import Choice, ClickResult, Halt, NoticeKind, QuestionKind, QuestionStatus
from storage.tables import Question, Session, Turn
from storage.values import Answer, Origin

_YES_OR_NO = {
    Choice.ALLOW: re.compile(r"(yes|true|是的?)\b", re.IGNORECASE),
    Choice.DECLINE: re.compile(r"(no|false|否|不是)\b", re.IGNORECASE),
}
"""A question is one of yes or no if it has two options, whose labels begin like this."""


def click(tx: Tx, question_id: str, pick: Choice | int, sender: str, chat_id: str, settings: Settings) -> ClickResult:
    """`pick` is an approval's choice, or the number of a question's option."""
    question = tx.get(Question, question_id)
    if not question or _chat_of(tx, question) != chat_id:
        return ClickResult.STALE
    if isinstance(pick, Choice):
        answer = Answer(choice=pick) if question.kind.approval else None
    else:
        label = _option(tx, question, str(pick))
        answer = Answer(text=label) if label else None
    return _give(tx, question, answer, sender, settings) if answer else ClickResult.STALE


def decide(tx: Tx, origin: Origin, choice: Choice, quoted: str | None, settings: Settings) -> None:
    """Answer an approval with /approve or /deny."""
    meant = _quoted(tx, origin, quoted) or _open_at(tx, origin)
    _decide(tx, origin, [question for question in meant if question.kind.approval], choice, settings)


def typed(
    tx: Tx, origin: Origin, text: str, choice: Choice | None, quoted: str | None, settings: Settings, *, may_allow: bool
) -> bool:
    """Take a plain message as an answer, if it is one. `choice` is what its words would mean to an approval.

    `may_allow` is False if the message could be meant for another person. It can then decline, but not allow.
    """
    admin = origin.sender in settings.admins
    if not admin and not rule.granted(tx, settings, origin.sender, origin.group):
        return False

    on_card = _quoted(tx, origin, quoted)
    about_something_else = bool(quoted and not on_card and not origin.topic)

    def answered_by_it(question: Question) -> bool:
        if question.kind.approval:
            return choice is not None
        if question.kind is QuestionKind.ASIDE and (question.status is QuestionStatus.VOID or about_something_else):
            return False  # The agent does not wait for this answer, so the message is a new request.
        return question.status is QuestionStatus.OPEN or _option(tx, question, text) is not None

    # Unless they quote it, other people's messages are their own requests. An admin's "yes" is not.
    meant = on_card or [
        question
        for question in _open_at(tx, origin)
        if questions.request_of(tx, question).owner == origin.sender or (admin and question.kind.approval)
    ]
    meant = [question for question in meant if answered_by_it(question)]
    awaited = [question for question in meant if question.kind is QuestionKind.INPUT]
    if meant and len(awaited) <= 1 and not any(question.kind.approval for question in meant):
        _respond(tx, origin, _give_words(tx, awaited or meant, text, choice, origin.sender, settings))
    elif not may_allow and choice is not Choice.DECLINE and any(map(_is_open_approval, meant)):
        _respond(tx, origin, ClickResult.NEEDS_MENTION)
    elif meant:
        _decide(tx, origin, meant, choice, settings)
    elif choice and questions.any_asked_at(tx, origin):
        _respond(tx, origin, ClickResult.STALE)  # The message was meant for a card, and is not a task.
        return True
    return bool(meant)


def expire_unshown(tx: Tx, card: str) -> None:
    """Lark has refused a part of a card. Nothing is approved unseen, and nobody can answer what they were not asked."""
    if (question := questions.on_card(tx, card)) and question.status is QuestionStatus.OPEN:
        notify.tell(tx, questions.request_of(tx, question), NoticeKind.QUESTION_UNSENT)
        question.expires_at = 0
        expire(tx, question.id)


def expire(tx: Tx, question_id: str) -> None:
    """Decline an approval that nobody answered. A question pauses its request, and stays open until then."""
    question = tx.get_one(Question, question_id)
    if question.status is not QuestionStatus.OPEN or question.expires_at is None or question.expires_at > time.time():
        return
    question.expires_at = None
    if question.kind.approval:
        question_actions.close(tx, question, Answer(choice=Choice.DECLINE))
    else:
        stop_actions.request_pause(tx, tx.get_one(Turn, question.turn_id), Halt.UNANSWERED)


def _decide(tx: Tx, origin: Origin, meant: list[Question], choice: Choice | None, settings: Settings) -> None:
    if len(meant) == 1:
        _respond(tx, origin, _give(tx, meant[0], Answer(choice=choice), origin.sender, settings))
    else:
        _respond(tx, origin, ClickResult.WHICH if meant else ClickResult.NOTHING_ASKED)


def _give_words(
    tx: Tx, meant: list[Question], text: str, choice: Choice | None, sender: str, settings: Settings
) -> ClickResult:
    """One message may answer several asides. The agent works out which words are for which."""
    picked = _option(tx, meant[0], text) or _yes_or_no(tx, meant[0], choice) if len(meant) == 1 else None
    answer = Answer(text=picked or text)
    results = [_give(tx, question, answer, sender, settings) for question in meant]
    return results[0]


def _give(tx: Tx, question: Question, answer: Answer, sender: str, settings: Settings) -> ClickResult:
    if question.status is not QuestionStatus.OPEN:
        return ClickResult.ALREADY_ANSWERED if question.answered_by else ClickResult.STALE
    session, owner = _session_of(tx, question), questions.request_of(tx, question).owner
    match who_may_approve.objection(tx, sender, answer.choice, owner, session, settings):
        case Objection.NOT_YOURS:
            return ClickResult.NOT_YOURS
        case Objection.ADMIN_ONLY:
            return ClickResult.ADMIN_ONLY
        case Objection.NEVER_ALLOWED:
            question_actions.close(tx, question, Answer(choice=Choice.DECLINE))
            return ClickResult.STALE
    if answer.choice is Choice.ALLOW_FOR_SESSION and not questions.subject_of(tx, question).may_last:
        answer = Answer(choice=Choice.ALLOW)  # Its card has no such button, but the choice can be typed.
    question_actions.close(tx, question, answer, by=sender)
    if question.kind is QuestionKind.ASIDE:
        asides.pass_on(tx, question, answer.text or "", sender)
    return ClickResult.TAKEN


def _is_open_approval(question: Question) -> bool:
    return question.kind.approval and question.status is QuestionStatus.OPEN


def _quoted(tx: Tx, origin: Origin, message_id: str | None) -> list[Question]:
    question = questions.shown_by(tx, message_id) if message_id else None
    return [question] if question and _chat_of(tx, question) == origin.chat_id else []


def _open_at(tx: Tx, origin: Origin) -> list[Question]:
    """Return the open questions that the sender can have seen. A late "yes" must not approve what was asked since."""
    asked = takeovers.open_questions_here(tx, origin)
    return [question for question in asked if notices.shown_by_then(tx, questions.card(question), origin.sent_at)]


def _option(tx: Tx, question: Question, number: str) -> str | None:
    options = enumerate(questions.subject_of(tx, question).options, 1)
    return next((label for place, (label, _) in options if str(place) == number.strip()), None)


def _yes_or_no(tx: Tx, question: Question, choice: Choice | None) -> str | None:
    """Return the option that an everyday yes or no picks. A form of an MCP server takes no other words."""
    labels = [label for label, _ in questions.subject_of(tx, question).options]
    found = {meant: label for meant, begins in _YES_OR_NO.items() for label in labels if begins.match(label)}
    return found.get(choice) if choice and len(found) == len(labels) == 2 else None


def _session_of(tx: Tx, question: Question) -> Session:
    return questions.session_of(tx, tx.get_one(Turn, question.turn_id))


def _chat_of(tx: Tx, question: Question) -> str:
    return takeovers.chat_of(tx, questions.request_of(tx, question))


def _respond(tx: Tx, origin: Origin, response: ClickResult) -> None:
    notify.answer(tx, origin, notice_types.Response(response))
