"""This module reads the short messages with which people say yes, no, stop or continue.

Only a whole message counts, so "Yes, but not that file" approves nothing. Nor does a question, such as "ok?".
"""

import re
import unicodedata

from bot.chat.parser import Command
from storage.states import Choice

MAX_CHARACTERS = 60

_CHOICES = {
    Choice.ALLOW: (
        "y|yes|yeah|yep|yup|ok|okay|sure|alright|all right|allow|allow it|approve|approved|agreed|confirm|confirmed"
        "|go ahead|go for it|do it|run it|sounds good|lgtm|👍|👌|✅|[ok]|[yes]|[thumbsup]|[赞]"
        "|好|是|对|行|嗯|可以|同意|允许|批准|确认|确定|通过|没问题|执行"
    ),
    Choice.ALLOW_FOR_SESSION: "allow for this session|for this session|session|本会话允许|本会话内都允许",
    Choice.DECLINE: (
        "n|no|nope|nah|don't|do not|don't do it|decline|declined|deny|denied|reject|rejected|👎|❌|[no]"
        "|不|否|别|不行|不了|不要|不要了|不用|不用了|不好|不对|不可以|不同意|不允许|拒绝|算了"
    ),
}
_COMMANDS = {
    "stop": "stop|stop it|stop that|stop now|halt|abort|cancel|停|停止|停下|停下来|停一下|快停|先停|打住|取消|别做了",
    "continue": "continue|go on|carry on|keep going|proceed|继续|继续做|继续执行|接着做|接着来",
}
_POLITE = "please|pls|thanks|thank you|请|麻烦|谢谢"
_PARTICLES = "的吧啊呀啦哒嘞滴哦"


def _pattern(forms: str) -> re.Pattern[str]:
    """Match one or more of the forms, with any polite words, as in "ok, go ahead please" or "停停停"."""
    form = f"(?:{'|'.join(map(re.escape, forms.split('|')))})(?![a-z])[{_PARTICLES}]?"
    polite = f"(?:{_POLITE})(?![a-z])"
    return re.compile(f"(?:{polite} ?)?(?:{form} ?){{1,4}}(?:{polite})?")


_CHOICE_PATTERNS = {meant: _pattern(forms) for meant, forms in _CHOICES.items()}
_COMMAND_PATTERNS = {name: _pattern(forms) for name, forms in _COMMANDS.items()}


def choice(text: str) -> Choice | None:
    """Return what the message would mean as the answer to an approval."""
    words = _normalised(text)
    return next((meant for meant, pattern in _CHOICE_PATTERNS.items() if pattern.fullmatch(words)), None)


def command(text: str) -> Command | None:
    """Return the command that the message may mean. `core.commands.bare_words` says whether it does just now."""
    words = _normalised(text)
    return next((Command(name, "") for name, pattern in _COMMAND_PATTERNS.items() if pattern.fullmatch(words)), None)


def _normalised(text: str) -> str:
    """Drop the case, the punctuation other than a question mark, and an emoji's skin tone."""
    plain = unicodedata.normalize("NFKC", text).casefold().replace("’", "'") if len(text) <= MAX_CHARACTERS else ""
    return re.sub(r"[\s.,!~。、\ufe0f\U0001f3fb-\U0001f3ff]+", " ", plain).strip()
