"""This module renders the notices that are cards. Most of them have buttons and are updated in place."""

from bot.lark import messages, split
from bot.lark.messages import Button, Outgoing
from bot.render.escape import printable
from bot.render.phrases import Params, clip, duration
from bot.words import Words
from storage.states import ButtonAction, Choice, QuestionKind, QuestionStatus

MAX_SHOWN_BYTES = 8000
MAX_BUTTONS = 8
_COLOURS = {
    "pending": "blue",
    "itself": "blue",
    "person": "orange",
    "closed": "grey",
    "continued": "green",
    "handed_over": "green",
    "allow": "green",
    "allow_for_session": "green",
    "answered": "green",
}
_ON_HOLD = {"continue": ButtonAction.CONTINUE, "dismiss": ButtonAction.STOP}
_ACTIONS = {"pending": {"now": ButtonAction.NOW, "stop": ButtonAction.STOP}, "itself": _ON_HOLD, "person": _ON_HOLD}
_STYLES = {Choice.ALLOW: "primary", Choice.ALLOW_FOR_SESSION: "default", Choice.DECLINE: "danger"}


def work(params: Params, say: Words) -> Outgoing:
    report, stage = params["report"] or {}, params["stage"]
    quoted = {
        "culprit": params.get("culprit"),
        "blocked_on": report.get("blocked_on"),
        "remaining": report.get("remaining"),
    }
    quotes = [say(f"work.{key}", **{key: clip(text)}) for key, text in quoted.items() if text]
    if stage == "hold":
        stage = params["release"]
        why = [say(f"reason.{params['reason']}")]
        if params["reason"] == "evidence_unavailable" and params["gap"]:
            why.append(say(f"gap.{params['gap']}"))
        paragraphs = [" ".join(why), *quotes, say(f"work.release.{stage}")]
    else:
        paragraphs = [*quotes, say(f"work.{stage}", **params)]
    buttons = [_button(params, label, action, say) for label, action in _ACTIONS.get(stage, {}).items()]
    calling = params["owner"] if stage == "person" else None
    return messages.card(say(f"work.title.{stage}"), _COLOURS[stage], paragraphs, buttons, calling)


def progress(params: Params, say: Words) -> Outgoing:
    time = duration(params["seconds"], say)
    if params["ended"]:
        return messages.card(say(f"progress.{params['ended']}"), "grey", [say("progress.took", time=time)])
    step = params["step"] or {"kind": "thinking", "text": ""}
    doing = say(f"progress.step.{step['kind']}", text=printable(step["text"]))
    stop = _button(params, "stop", ButtonAction.STOP, say)
    return messages.card(say("progress.running", time=time), "blue", [doing], [stop])


def receipt(params: Params, say: Words) -> Outgoing:
    """A reaction costs one API call and no space, so words are only for a request that must wait."""
    if not (wait := params["wait"]):
        return messages.reaction("OnIt")
    if wait["folder_holder"]:
        lines = [*([say("receipt.ahead", count=wait["ahead"])] if wait["ahead"] else []), say("receipt.folder")]
        return messages.card(say("receipt.title"), "grey", lines, showing=wait["folder_holder"])
    why = say("receipt.ahead", count=wait["ahead"]) if wait["ahead"] else say("receipt.crowded")
    return messages.note(f"{say('receipt.title')} {why}")


def offer(params: Params, say: Words) -> Outgoing:
    if params["taken"]:
        return messages.card(say("offer.taken"), "green", [say("offer.now")])
    text = say(
        "offer.restored" if params.get("restored") else "offer.text",
        text=params["excerpt"],
        time=duration(params["seconds"], say),
    )
    return messages.card(
        say("offer.restored_title" if params.get("restored") else "offer.title"),
        "orange",
        [text],
        [Button(say("button.run"), {"offer": params["message"]})],
    )


def _button(params: Params, label: str, action: ButtonAction, say: Words) -> Button:
    style = "danger" if action is ButtonAction.STOP else "primary"
    return Button(say(f"button.{label}"), {"request": params["request"], "deed": action}, style)


def question(params: Params, say: Words) -> list[Outgoing]:
    """Nothing that is to be approved is cut. What does not fit on the card goes before it, whole."""
    subject, kind = params["subject"], QuestionKind(params["subject"]["kind"])
    whole = printable("\n".join(_asked(subject, say)))
    fits = split.fits(whole, MAX_SHOWN_BYTES)
    shown = [whole if fits else say("question.above")]
    if subject["reason"]:
        shown.append(say("question.reason", reason=printable(clip(subject["reason"], 500))))
    if params["status"] != QuestionStatus.OPEN:
        return [_closed(params, shown, say)]
    if kind.approval:
        hint = "admin" if params["admin_only"] else "approval"
        shown.append(say(f"question.warning.{kind}"))
        buttons = [Button(say(f"choice.{pick}"), _value(params, pick), style) for pick, style in _STYLES.items()]
    else:
        hint = "input"
        options = enumerate(subject["options"][:MAX_BUTTONS], 1)
        buttons = [Button(printable(clip(label, 40)), _value(params, number)) for number, (label, _) in options]
    shown.append(say(f"question.hint.{hint}", time=duration(params["seconds"], say)))
    shown += [say("question.hint.group")] if params["in_group"] else []
    card = messages.card(say(f"question.title.{kind}"), "orange", shown, buttons, calling=params["owner"])
    return [card] if fits else [*(messages.note("", code=part) for part in split.plain(whole)), card]


def _asked(subject: Params, say: Words) -> list[str]:
    lines = [subject["text"]] if subject["text"] else []
    lines += [f"{number}. {label}: {about}" for number, (label, about) in enumerate(subject["options"], 1)]
    lines += [say("question.network")] if subject["network"] else []
    lines += [say("question.path", access=access, path=path) for access, path in subject["paths"]]
    if subject["folder"] and subject["kind"] == QuestionKind.COMMAND:
        lines.append(say("question.folder", folder=subject["folder"]))
    return lines


def _closed(params: Params, shown: list[str], say: Words) -> Outgoing:
    answer = params["answer"] or {}
    if not answer:
        end = "void"
    elif answer["choice"]:
        end = answer["choice"] if params["by"] else "unanswered"
    else:
        end = "answered"
        shown.append(say("question.answer", answer=clip(answer["text"])))
    if params["by"] and params["by"] != params["owner"]:
        shown.append(say("question.by_admin"))
    return messages.card(say(f"question.end.{end}"), _COLOURS.get(end, "grey"), shown)


def _value(params: Params, pick: Choice | int) -> dict[str, object]:
    return {"question": params["id"], "pick": pick}
