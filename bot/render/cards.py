"""This module renders the notices that are cards. Most of them have buttons and are updated in place."""

from bot.lark import messages, split
from bot.lark.messages import Button, Code, Outgoing, Paragraph
from bot.render import changes, recap
from bot.render.escape import printable
from bot.render.phrases import clip, duration
from bot.words import Words
from storage import notice_types
from storage.states import ButtonAction, Choice, QuestionKind, QuestionStatus
from storage.values import Step, Subject

MAX_SHOWN_BYTES = 8000
MAX_BUTTONS = 8
_COLOURS = dict.fromkeys(("allow", "allow_for_session", "answered"), "green")
_CHECKBOX = ("true", "false")
_STYLES = {Choice.ALLOW: "primary_filled", Choice.ALLOW_FOR_SESSION: "default", Choice.DECLINE: "danger"}


def progress(notice: notice_types.Progress, request_id: str | None, say: Words) -> Outgoing:
    time = duration(notice.seconds, say)
    owner = [say("progress.owner", name=notice.owner_name)] if notice.owner_name else []
    if notice.ended:
        shown = [*owner, say("progress.took", time=time), *recap.paragraphs(None, notice.recap, say)]
        shown += ["\n".join(changes.of_turns(notice.changed, say))] if notice.changed else []
        return messages.card(say(f"progress.{notice.ended}"), "grey", shown)
    stop = button(request_id, "stop", ButtonAction.STOP, say)
    shown = owner + recap.paragraphs(notice.step or Step("thinking"), notice.recap, say)
    return messages.card(say("progress.running", time=time), "blue", shown, [stop])


def receipt(notice: notice_types.Receipt | notice_types.PassingOn, request_id: str | None, say: Words) -> Outgoing:
    """A reaction costs one API call and no space, so words are only for a request that must wait."""
    if isinstance(notice, notice_types.PassingOn):
        return _passing_on(notice, say)
    if not (wait := notice.wait):
        return messages.reaction("OnIt")
    ahead = say("receipt.ahead" if wait.ahead > 1 else "receipt.one_ahead", count=wait.ahead)
    if notice.may_pass_on:
        pass_on = button(request_id, "pass_on", ButtonAction.PASS_ON, say)
        return messages.card(say("receipt.title"), "grey", [ahead], [pass_on])
    if wait.folder_holder:
        lines = [*([ahead] if wait.ahead else []), say("receipt.folder")]
        return messages.card(say("receipt.title"), "grey", lines, showing=wait.folder_holder)
    why = ahead if wait.ahead else say("receipt.crowded")
    return messages.note(f"{say('receipt.title')} {why}")


def _passing_on(notice: notice_types.PassingOn, say: Words) -> Outgoing:
    title, text = (say(f"passing_on.{notice.stage}.{part}") for part in ("title", "text"))
    return messages.card(title, "green" if notice.stage == "taken" else "grey", [text])


def offer(notice: notice_types.Offer, say: Words) -> Outgoing:
    if notice.taken:
        return messages.card(say("offer.taken"), "green", [say("offer.now")])
    text = say(
        "offer.restored" if notice.restored else "offer.text",
        text=notice.excerpt,
        time=duration(notice.seconds, say),
    )
    return messages.card(
        say("offer.restored_title" if notice.restored else "offer.title"),
        "orange",
        [text],
        [Button(say("button.run"), {"offer": notice.message})],
    )


def button(request_id: str | None, label: str, action: ButtonAction, say: Words) -> Button:
    style = "danger" if action in (ButtonAction.STOP, ButtonAction.STOP_WAITING) else "primary"
    return Button(say(f"button.{label}"), {"request": request_id, "deed": action}, style)


def question(notice: notice_types.Question, say: Words) -> list[Outgoing]:
    """Nothing that is to be approved is cut. What does not fit on the card goes before it, whole."""
    subject, kind = notice.subject, notice.subject.kind
    text, details = printable(subject.text), printable("\n".join(_details(subject, say)))
    whole = "\n".join(filter(None, [text, details]))
    fits = split.fits(whole, MAX_SHOWN_BYTES)
    shown: list[Paragraph] = [whole if fits else say("question.above")]
    if fits and text and kind.approval:
        shown = [Code(text), details] if details else [Code(text)]
    if not fits and kind is QuestionKind.ASIDE and notice.status != QuestionStatus.OPEN:
        shown = [clip(whole)]  # Its turn may have ended before anything was shown above.
    if subject.reason:
        shown.append(say("question.reason", reason=printable(clip(subject.reason, 500))))
    if subject.server:
        shown.insert(0, say("question.server", server=printable(clip(subject.server))))
    if notice.status != QuestionStatus.OPEN:
        return [_closed(notice, shown, say)]
    shown += [say("question.again")] if subject.again else []
    if kind.approval:
        hint = "admin" if notice.admin_only else "approval"
        if subject.opens_proxy and subject.host:
            shown.append(say("question.refused_host", host=printable(subject.host)))
        warning = "proxy" if subject.opens_proxy else "host" if subject.host and subject.once else kind
        shown.append(say(f"question.warning.{warning}"))
        picks = [pick for pick in _STYLES if subject.may_last or pick is not Choice.ALLOW_FOR_SESSION]
        shown += [say("question.lasting_tool")] if kind is QuestionKind.TOOL and subject.may_last else []
        buttons = [Button(say(f"choice.{pick}"), _value(notice, pick), _STYLES[pick]) for pick in picks]
    else:
        hint = kind
        shown += [say("question.several")] if subject.several else []
        options = enumerate((_label(it, subject, say) for it, _ in subject.options[:MAX_BUTTONS]), 1)
        buttons = [Button(printable(clip(label, 40)), _value(notice, number)) for number, label in options]
    shown.append(say(f"question.hint.{hint}", time=duration(notice.seconds, say)))
    shown += [say("question.hint.group")] if notice.in_group else []
    card = messages.card(say(f"question.title.{kind}"), "orange", shown, buttons, calling=notice.owner)
    return [card] if fits else [*(messages.note("", code=part) for part in split.plain(whole)), card]


def _details(subject: Subject, say: Words) -> list[str]:
    lines = [
        f"{number}. {_label(label, subject, say)}" + (f": {about}" if about else "")
        for number, (label, about) in enumerate(subject.options, 1)
    ]
    lines += [say("question.network")] if subject.network else []
    lines += [say("question.host", host=subject.host)] if subject.host and not subject.network else []
    lines += [
        say(f"question.{access if access in ('read', 'write') else 'other_access'}", access=access, path=path)
        for access, path in subject.paths
    ]
    if subject.folder and subject.kind == QuestionKind.COMMAND:
        lines.append(say("question.folder", folder=subject.folder))
    return lines


def _label(option: str, subject: Subject, say: Words) -> str:
    """A form's checkbox has the options "true" and "false". A person reads yes and no, and may type those too."""
    is_checkbox = subject.server and tuple(label for label, _ in subject.options) == _CHECKBOX
    return say(f"question.{option}") if is_checkbox and option in _CHECKBOX else option


def _closed(notice: notice_types.Question, shown: list[Paragraph], say: Words) -> Outgoing:
    answer = notice.answer
    if not answer and notice.subject.kind is QuestionKind.ASIDE:
        end = "outrun"
        shown.append(say("question.outrun"))
    elif not answer:
        end = "void"
    elif answer.choice:
        end = answer.choice if notice.by else "unanswered"
    else:
        end = "answered"
        shown.append(say("question.answer", answer=clip(_label(answer.text or "", notice.subject, say))))
    if notice.by and notice.by != notice.owner:
        shown.append(
            say("question.by_named_admin", name=notice.by_name) if notice.by_name else say("question.by_admin")
        )
    return messages.card(say(f"question.end.{end}"), _COLOURS.get(end, "grey"), shown)


def _value(notice: notice_types.Question, pick: Choice | int) -> dict[str, object]:
    return {"question": notice.id, "pick": pick}
