"""A tenant holds all that Lark knows: the app, its chats, their messages and threads, and the time."""

import secrets
import time

from .errors import Code, LarkError
from .message import Json, Mention, Message
from .quirks import Quirks

BOT_NAME = "Carryon"
GROUP_SCOPE = "im:message.group_msg"
GROUP_MENTION_SCOPE = "im:message.group_at_msg:readonly"
DIRECT_SCOPE = "im:message.p2p_msg:readonly"


def new_id(prefix: str) -> str:
    return prefix + secrets.token_hex(16)


class Tenant:
    def __init__(self) -> None:
        self.app_id = "cli_" + secrets.token_hex(8)
        self.app_secret = secrets.token_hex(16)
        self.encrypt_key = secrets.token_hex(16)
        self.verification_token = secrets.token_hex(16)
        self.bot_open_id = new_id("ou_")
        self.other_bots: dict[str, str] = {}  # This maps the open id of another bot to its app id.
        self.names: dict[str, str] = {}  # This maps an open id to its name. Lark withholds any other name.
        self.scopes = {"im:message", "im:resource", DIRECT_SCOPE, GROUP_MENTION_SCOPE, GROUP_SCOPE}
        self.enabled = self.has_bot = True
        self.unavailable_chats: set[str] = set()  # These are the direct chats of people outside the app's availability.
        self.external_chats: set[str] = set()  # These have people of another tenant, and the app is not shared.
        self.muted_chats: set[str] = set()
        self.topic_groups: set[str] = set()  # In these, each message that answers no other begins a topic.
        self.foreign_open_ids: set[str] = set()  # Each app has its own id for a person, and these are another app's.
        self.tenant_keys: dict[str, str | None] = {}  # These people are of another tenant, or Lark names none.
        self.direct_chats: dict[str, str] = {}  # This maps a person to their direct chat with the bot.
        self.quirks = Quirks()
        self.is_group: dict[str, bool] = {}  # This has a key for the id of every chat that the bot is in.
        self.by_id: dict[str, Message] = {}
        self.resources: dict[str, tuple[str, bytes]] = {}  # This maps a file's or image's key to its name and bytes.
        self._answers: dict[str, list[Message]] = {}
        self._clock_offset = 0.0

    def now(self) -> float:
        return time.time() + self._clock_offset

    def advance(self, seconds: float) -> None:
        """Advance the clock that tokens, uuids, rate limits and message times use."""
        self._clock_offset += seconds

    def upload(self, kind: str, data: bytes, name: str = "") -> str:
        """Store a new "img" or "file", and return its key."""
        key = new_id(f"{kind}_")
        self.resources[key] = name, data
        return key

    def direct_chat(self, open_id: str) -> str:
        """Return the id of a person's direct chat with the bot, which begins with the first message from either."""
        chat = self.direct_chats.setdefault(open_id, new_id("oc_"))
        self.is_group.setdefault(chat, False)
        return chat

    def messages(self, chat: str | None = None) -> list[Message]:
        """Return everyone's messages, oldest first."""
        return [message for message in self.by_id.values() if chat in (None, message.chat)]

    def replies_to(self, message_id: str) -> list[Message]:
        """Return the bot's replies to a message, oldest first."""
        return [message for message in self._answers.get(message_id, []) if message.from_bot]

    def thread(self, thread_id: str) -> list[Message]:
        """Return a thread's messages, starting with its root."""
        return [message for message in self.by_id.values() if message.thread_id == thread_id]

    def find(self, message_id: str) -> Message:
        if message_id not in self.by_id:
            raise LarkError(Code.UNKNOWN_MESSAGE, "no message has this id")
        return self.by_id[message_id]

    def add(
        self,
        msg_type: str,
        content: Json,
        mentions: list[Mention],
        *,
        chat: str,
        sender: str,
        sender_type: str,
        answering: Message | None = None,
    ) -> Message:
        message = Message(
            id=new_id("om_"),
            chat=chat,
            sender=sender,
            sender_type=sender_type,
            from_bot=sender == self.bot_open_id,
            msg_type=msg_type,
            versions=[content],
            mentions=mentions,
            created=self.now(),
        )
        if answering:
            message.reply_to = message.parent_id = answering.id
            message.root_id = answering.root_id or answering.id
            self._answers.setdefault(answering.id, []).append(message)
        if answering and answering.thread_id:
            message.thread_id = answering.thread_id
            message.root_id = self.thread(answering.thread_id)[0].id
            if self.quirks.thread_parent_is_root:
                message.parent_id = message.root_id
        elif chat in self.topic_groups:
            message.thread_id = new_id("omt_")
        self.by_id[message.id] = message
        return message

    def revise(self, message: Message, content: Json) -> None:
        message.versions.append(content)
        message.changed = self.now()
