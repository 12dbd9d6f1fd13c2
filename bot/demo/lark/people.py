"""This module turns what people type into message content, as a Lark client does."""

from .markup import Mentions, text_node
from .message import Json, Message
from .tenant import BOT_NAME


def compose(msg_type: str, content: Json, mentioned_bot: str | None) -> tuple[Json, Mentions]:
    """Give mentions their placeholders. The bot's is @_user_1, put first unless the content places it."""
    mentions = Mentions()
    if mentioned_bot:
        bot = mentions.node(mentioned_bot, BOT_NAME)
        if msg_type == "text" and bot["user_id"] not in content["text"]:
            return {"text": f"{bot['user_id']} {content['text']}"}, mentions
        if msg_type == "post" and not _places(content, (bot["user_id"], mentioned_bot)):
            first, *rest = content["content"] or [[]]
            content = content | {"content": [[bot, text_node(" "), *first], *rest]}
    if msg_type == "post" and (rows := content.get("content")):  # Some clients send one row without the outer list.
        keyed = [[_keyed(n, mentions) for n in row] if isinstance(row, list) else _keyed(row, mentions) for row in rows]
        content = content | {"content": keyed}
    return content, mentions


def retype(message: Message, text: str, bot_open_id: str) -> tuple[Json, Mentions]:
    """Return the content of a message after an edit. An edit keeps a mention of the bot."""
    mentioned_bot = next((m.id for m in message.mentions if m.id == bot_open_id), None)
    if message.msg_type == "text":
        return compose("text", {"text": text}, mentioned_bot)
    if message.msg_type == "post":
        rows = [[text_node(line)] for line in text.split("\n")]
        return compose("post", {"title": message.content.get("title", ""), "content": rows}, mentioned_bot)
    raise ValueError(f"Lark cannot edit a message of type {message.msg_type}")


def _places(post: Json, names: tuple[str, ...]) -> bool:
    return any(node.get("user_id") in names for row in post["content"] for node in row)


def _keyed(node: Json, mentions: Mentions) -> Json:
    if node.get("tag") == "at" and not node["user_id"].startswith("@_"):
        return mentions.node(node["user_id"], node.get("user_name"))
    return node
