"""This module converts a message into the form that the chat page and the terminal draw."""

from collections.abc import Iterator
from functools import lru_cache

from markdown_it import MarkdownIt

from bot.demo.lark.markup import AT
from bot.demo.lark.message import Json, Message, card_elements, card_texts, node_text, unwrap
from bot.demo.lark.tenant import BOT_NAME, Tenant

_EXCERPT_LENGTH = 120
_MARKDOWN = MarkdownIt("js-default", {"html": False, "breaks": True}).disable("image")


def of(message: Message, tenant: Tenant, reader: str, last_written: str | None) -> Json:
    """A reply quotes the message that it answers, unless that is the last one that a person has written."""
    mine = message.sender == reader
    view: Json = {"id": message.id, "from_bot": message.from_bot, "mine": mine, "recalled": message.recalled}
    if message.recalled:
        return view
    quoted = message.reply_to if message.from_bot and message.reply_to != last_written else None
    editable = mine and message.msg_type == "text"
    return view | {
        "author": None if mine or message.from_bot else tenant.names.get(message.sender, message.sender),
        "quote": excerpt(tenant.by_id[quoted]) if quoted else None,
        "header": header(message),
        "blocks": [{"html": _html(it["markdown"])} if "markdown" in it else it for it in blocks(message, tenant)],
        "buttons": buttons(message),
        "seen": bool(message.reactions),
        "changed": is_edited(message),
        # An edit keeps the mention by itself.
        "editable_text": message.text.removeprefix(f"@{BOT_NAME} " if message.mentions else "") if editable else None,
    }


def is_edited(message: Message) -> bool:
    return len(message.versions) > 1 and not message.from_bot


def excerpt(message: Message) -> str:
    return "…" if message.recalled else message.text[:_EXCERPT_LENGTH] or message.content.get("file_name", "🖼")


def header(message: Message) -> Json | None:
    if not isinstance(found := message.content.get("header"), dict):
        return None
    return {"title": " ".join(card_texts({"header": found})), "colour": found.get("template", "default")}


def buttons(message: Message) -> list[Json]:
    found = (element for element in card_elements(message.content) if element["tag"] == "button")
    return [{"label": button["text"]["content"], "style": button.get("type", "default")} for button in found]


def blocks(message: Message, tenant: Tenant) -> Iterator[dict[str, str]]:
    """Yield a message's paragraphs. Only `markdown` is markup, and all else is shown literally."""
    if message.msg_type == "interactive":
        yield from _card_blocks(message.content.get("body", message.content)["elements"], tenant)
    elif message.msg_type == "image":
        yield {"image": message.content["image_key"]}
    elif message.msg_type == "file":
        yield {"file": message.content["file_key"], "text": message.content["file_name"]}
    elif message.msg_type == "post" and message.from_bot:
        yield from _post_blocks(unwrap(message.content))
    else:
        yield {"text": message.text or f"[{message.msg_type}]"}


def _card_blocks(elements: list[Json], tenant: Tenant) -> Iterator[dict[str, str]]:
    def name(open_id: str) -> str:
        return tenant.names.get(open_id, open_id)

    for element in elements:
        match element:
            case {"tag": "markdown", "content": str(source)} if mention := AT.fullmatch(source):
                yield {"mention": f"@{name(mention[1])}"}
            case {"tag": "markdown" | "lark_md", "content": str(source)}:
                yield {"markdown": AT.sub(lambda tag: f"@{name(tag[1])}", source)}
            case {"tag": "plain_text", "content": str(text)}:
                yield {"text": text}
            case {"tag": "person", "user_id": str(open_id)}:
                yield {"mention": name(open_id)}
            case {"tag": "div", "text": dict(inner)}:
                yield from _card_blocks([inner], tenant)
            case {"elements": list(children)} | {"columns": list(children)}:
                yield from _card_blocks(children, tenant)


def _post_blocks(post: Json) -> Iterator[dict[str, str]]:
    if post.get("title"):
        yield {"text": post["title"]}
    for row in post["content"]:
        if line := "".join(node_text(node) for node in row if node["tag"] not in ("md", "code_block")):
            yield {"text": line}
        for node in row:
            if node["tag"] == "md":
                yield {"markdown": node["text"]}
            elif node["tag"] == "code_block":
                yield {"code": node["text"]}


@lru_cache(maxsize=1024)
def _html(markdown: str) -> str:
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
