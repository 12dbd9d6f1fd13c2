"""The messages that Claude Code is sent, and what it is told beside Carryon's own instructions."""

import base64
from collections.abc import Iterator, Sequence
from pathlib import Path

from core.agents.claude.relay.process import Json
from core.agents.types import Sandbox, TurnRef
from core.sandbox import untrusted_files
from storage.states import Purpose
from storage.values import Prompt

MAX_IMAGE_BYTES = 100 * 1024 * 1024
"""This is for all of a message's images together. The relay holds them in memory, and it serves every session."""
MAX_HOSTS_NAMED = 30
INSTRUCTIONS = """\
Each message begins with a <carryon-context> block, which Carryon writes and the person does not see. A background \
command's end starts no turn, so wait for it with BashOutput. You have no sub-agents and no web tools here."""

_PLAN = (
    "This turn is read-only. Look at what you need, change nothing, and end with the plan as your answer: "
    "numbered steps, and the risks. A person then decides whether you carry it out."
)
_OWN_LOOPBACK = "Each command has a loopback of its own, so start a test's server and its client in one command."
_IMAGE_TYPES = {b"\x89PNG": "png", b"\xff\xd8\xff": "jpeg", b"GIF8": "gif", b"RIFF": "webp"}


def message(uuid: str, turn: TurnRef, prompt: Prompt, sandbox: Sandbox) -> Json:
    """This reads the prompt's images."""
    if turn.compact:
        return _user(uuid, "/compact") | {"client_composed": False}
    notes = (prompt.context, _reach(sandbox), _PLAN if prompt.purpose is Purpose.PLAN else "")
    context = "\n".join([f'<carryon-context turn="{uuid}">', *filter(None, notes), "</carryon-context>"])
    return _user(uuid, [_text(context), *_images(prompt.images), _text(prompt.text)])


def correction(uuid: str, text: str) -> Json:
    return _user(uuid, text)


def _user(uuid: str, content: object) -> Json:
    """Without `client_composed`, Claude Code would run a text that begins with a slash, and read each @file."""
    return {"type": "user", "uuid": uuid, "client_composed": True, "message": {"role": "user", "content": content}}


def _text(text: str) -> Json:
    return {"type": "text", "text": text if text.strip() else "(The message has no words.)"}


def _images(paths: Sequence[str]) -> Iterator[Json]:
    room = MAX_IMAGE_BYTES
    for path in paths:
        try:
            data = untrusted_files.read(untrusted_files.resolved(Path(path)), room + 1)
        except (OSError, ValueError):
            data = b""
        if not (kind := next((name for start, name in _IMAGE_TYPES.items() if data.startswith(start)), None)):
            yield _text(f"<system-reminder>The image {path} cannot be shown to you.</system-reminder>")
        elif len(data) > room:
            yield _text(f"<system-reminder>The image {path} does not fit here. Read it yourself.</system-reminder>")
        else:
            room -= len(data)
            source = {"type": "base64", "media_type": f"image/{kind}", "data": base64.b64encode(data).decode()}
            yield {"type": "image", "source": source}


def _reach(sandbox: Sandbox) -> str:
    if sandbox.network:
        return "Commands have the network."
    if not (hosts := sandbox.download_hosts):
        return f"Commands have no network. {_OWN_LOOPBACK}"
    named = ", ".join(hosts[:MAX_HOSTS_NAMED]) + (" and more" if len(hosts) > MAX_HOSTS_NAMED else "")
    others = "" if sandbox.approvers == "never" else " A request for another host waits while a person is asked."
    return f"Commands reach only these hosts, through an HTTP proxy: {named}.{others} {_OWN_LOOPBACK}"
