"""This module converts a message into the form that the chat page draws."""

from collections.abc import Iterator, Mapping
from functools import lru_cache

from markdown_it import MarkdownIt

from bot.demo.lark.markup import AT
from bot.demo.lark.message import Json, Message, card_buttons, card_texts, node_text, unwrap

_QUOTE_LENGTH = 120
_MARKDOWN = MarkdownIt("js-default", {"html": False, "breaks": True}).disable("image")


def of(message: Message, by_id: Mapping[str, Message], editable: bool) -> Json:
    view: Json = {"id": message.id, "from_bot": message.from_bot, "recalled": message.recalled}
    if message.recalled:
        return view
    return view | {
        "quote": _quote(by_id[message.reply_to]) if message.reply_to else None,
        "header": _card_header(message.content) if message.msg_type == "interactive" else None,
        "blocks": list(_blocks(message)),
        "buttons": list(card_buttons(message.content)),
        "seen": bool(message.reactions),
        "changed": len(message.versions) > 1,
        "editable_text": message.text if editable else None,
    }


def _quote(message: Message) -> str:
    return "Recalled message" if message.recalled else message.text[:_QUOTE_LENGTH] or f"[{message.msg_type}]"


def _card_header(card: Json) -> Json | None:
    if not isinstance(header := card.get("header"), dict):
        return None
    return {"title": " ".join(card_texts({"header": header})), "colour": header.get("template", "default")}


def _blocks(message: Message) -> Iterator[dict[str, str]]:
    """Yield a message's paragraphs. The page shows `html` as markup, and `text` and `code` literally."""
    if message.msg_type == "interactive":
        for element in message.content.get("body", message.content)["elements"]:
            if element["tag"] == "person":
                yield {"text": element["user_id"]}
            elif element["tag"] != "button":
                yield from ({"text": AT.sub("@you", text)} for text in card_texts({"body": element}))
    elif message.msg_type == "image":
        yield {"image": message.content["image_key"]}
    elif message.msg_type == "file":
        yield {"file": message.content["file_key"], "text": message.content["file_name"]}
    elif message.msg_type == "post" and message.from_bot:
        yield from _post_blocks(unwrap(message.content))
    else:
        yield {"text": message.text or f"[{message.msg_type}]"}


def _post_blocks(post: Json) -> Iterator[dict[str, str]]:
    if post.get("title"):
        yield {"text": post["title"]}
    for row in post["content"]:
        if line := "".join(node_text(node) for node in row if node["tag"] not in ("md", "code_block")):
            yield {"text": line}
        for node in row:
            if node["tag"] == "md":
                yield {"html": _render(node["text"])}
            elif node["tag"] == "code_block":
                yield {"code": node["text"]}


@lru_cache(maxsize=1024)
def _render(markdown: str) -> str:
    tokens = _MARKDOWN.parse(markdown)
    for token in tokens:
        # The content security policy forbids the inline styles that align table cells.
        if style := token.attrs.pop("style", None):
            token.attrs["class"] = str(style).removeprefix("text-align:")
        for link in (child for child in token.children or [] if child.type == "link_open"):
            if str(link.attrs["href"]).startswith(("http://", "https://")):
                link.attrs |= {"target": "_blank", "rel": "noreferrer", "title": link.attrs["href"]}
            else:
                link.attrs.clear()
    return str(_MARKDOWN.renderer.render(tokens, _MARKDOWN.options, {}))
