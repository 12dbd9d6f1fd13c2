"""This module decides which of the bot's content Lark accepts, and in which form Lark returns it."""

import json
import re
from collections.abc import Iterator

from .errors import Code, LarkError
from .markup import URL, Mentions, expand_markdown, image_keys, link_urls, rewrite_tables, text_node
from .message import Json, card_elements, card_texts, unwrap
from .quirks import Quirks

_REQUEST_LIMITS = {"text": 150 * 1024, "post": 30 * 1024, "interactive": 30 * 1024, "file": 1024, "image": 1024}
_CARD_ELEMENT_LIMIT = 200
_NODE_FIELDS = {
    "text": ["text"],
    "md": ["text"],
    "code_block": ["text"],
    "a": ["text", "href"],
    "at": ["user_id"],
    "img": ["image_key"],
    "media": ["file_key"],
    "emotion": ["emoji_type"],
    "hr": [],
}


def accept(msg_type: str, encoded: str, request_size: int) -> Json:
    """Decode the content of a request, or refuse it as Lark would."""
    if msg_type not in _REQUEST_LIMITS:
        raise LarkError(Code.BAD_PARAMETER, f"invalid msg_type {msg_type!r}")
    if request_size > _REQUEST_LIMITS[msg_type]:
        raise LarkError(Code.CONTENT_TOO_LONG, "the message is too long")
    content = json_object(encoded)
    if msg_type == "interactive":
        _check_card(content)
    elif msg_type in ("file", "image"):
        if f"{msg_type}_key" not in content:
            raise LarkError(Code.BAD_PARAMETER, f"the {msg_type} has no key")
    elif not (_is_post(content) if msg_type == "post" else _is_text(content)):
        raise LarkError(Code.BAD_PARAMETER, f"invalid content for a {msg_type} message")
    return content


def screen(msg_type: str, content: Json, quirks: Quirks) -> None:
    """Refuse content that is well-formed but not allowed."""
    if quirks.screens_addresses and re.search(r"\w@\w+\.\w", str(content)):
        raise LarkError(Code.SCREENED, "the content did not pass the audit")
    rows = unwrap(content)["content"] if msg_type == "post" and quirks.foreign_images_refused else []
    sources = (node["text"] for row in rows for node in row if node["tag"] == "md")
    if any(not key.startswith("img_") for source in sources for key in image_keys(source)):
        raise LarkError(Code.BAD_PARAMETER, "the image key is invalid")


def card_in_response(response: Json) -> Json | None:
    """Return the card with which the bot has answered a click."""
    match response:
        case {"card": {"type": "raw", "data": dict(card)}}:
            _check_card(card)
            return card
    return None


def json_object(encoded: str | bytes) -> Json:
    """Decode a JSON object. Return an empty one if the input is anything else."""
    try:
        value = json.loads(encoded)
    except ValueError:
        return {}
    return value if isinstance(value, dict) else {}


def is_card_v2(card: Json) -> bool:
    return card.get("schema") == "2.0"


def _is_text(content: Json) -> bool:
    return isinstance(content.get("text"), str) and content["text"] != ""


def _is_post(content: Json) -> bool:
    match list(content.values()):
        case [{"content": [_, *_] as rows}, *_]:
            return all(isinstance(row, list) and all(map(_is_node, row)) for row in rows)
    return False


def _is_node(node: object) -> bool:
    match node:
        case {"tag": str(tag), **fields} if tag in _NODE_FIELDS:
            return all(isinstance(fields.get(name), str) for name in _NODE_FIELDS[tag])
    return False


def _check_card(card: Json) -> None:
    body = card.get("body") if is_card_v2(card) else card
    if not isinstance(body, dict) or not isinstance(body.get("elements"), list):
        raise LarkError(Code.BAD_CARD, "ErrCode: 200621; ErrMsg: the card JSON cannot be parsed")
    if len(list(card_elements(card))) > _CARD_ELEMENT_LIMIT:
        raise LarkError(Code.BAD_CARD, "ErrCode: 11310; ErrMsg: the card has too many elements")


def read_back(msg_type: str, sent: Json, quirks: Quirks) -> tuple[Json, Mentions]:
    """Return the content that GET gives for a message of the bot, and the people that it mentions."""
    mentions = Mentions()
    if msg_type in ("file", "image"):
        return sent, mentions
    read = {"text": _read_text, "post": _read_post, "interactive": _read_card}[msg_type]
    return read(sent, mentions, quirks), mentions


def _read_text(sent: Json, mentions: Mentions, quirks: Quirks) -> Json:
    text = re.sub(r"</?[bius]>", "", mentions.replace_tags(sent["text"]))
    if quirks.split_text_runs:
        text = URL.sub(r"[\1](\1)", text)
    return {"text": text.strip() if quirks.edge_whitespace_trimmed else text}


def _read_post(sent: Json, mentions: Mentions, quirks: Quirks) -> Json:
    post = unwrap(sent)
    expanded: list[list[Json]] = []
    unexpanded: list[list[Json]] = []
    for row in post["content"]:
        row = _trim(row) if quirks.edge_whitespace_trimmed else row
        nodes = [read for node in row if node["tag"] != "md" for read in _read_node(node, mentions, quirks)]
        if nodes or not row:
            expanded.append(nodes)
            unexpanded.append(nodes)
        # An md node always gets rows of its own.
        for source in (node["text"] for node in row if node["tag"] == "md"):
            expanded += expand_markdown(source, mentions, mentions_in_code=quirks.mentions_in_code)
            kept = rewrite_tables(source) if quirks.tables_rewritten_in_v2 else source
            unexpanded.append([{"tag": "md", "text": kept}])
    content = {"title": post.get("title", ""), "content": expanded}
    return content | {"content_v2": unexpanded} if quirks.content_v2 else content


def _trim(row: list[Json]) -> list[Json]:
    row = [dict(node) for node in row]
    if row and "text" in row[0]:
        row[0]["text"] = row[0]["text"].lstrip()
    if row and "text" in row[-1]:
        row[-1]["text"] = row[-1]["text"].rstrip()
    return row


def _read_node(node: Json, mentions: Mentions, quirks: Quirks) -> Iterator[Json]:
    match node["tag"]:
        case "at":
            yield mentions.node(node["user_id"], node.get("user_name"))
        case "code_block" if quirks.mentions_in_code:
            yield node | {"text": mentions.replace_tags(node["text"])}
        case "text":
            run = text_node("") | node
            for piece in mentions.split_tags(run) if quirks.mentions_in_text_nodes else [run]:
                yield from _split(piece) if quirks.split_text_runs else [piece]
        case _:
            yield node


def _split(run: Json) -> Iterator[Json]:
    for node in link_urls(run):
        if node["tag"] == "text":
            yield from (node | {"text": word} for word in re.findall(r"\S+\s*|\s+", node["text"]))
        else:
            yield node


def _read_card(card: Json, mentions: Mentions, _quirks: Quirks) -> Json:
    for element in card_elements(card):
        if element["tag"] in ("markdown", "lark_md"):
            mentions.replace_tags(str(element.get("content")))
    title = next(iter(card_texts({"header": card.get("header")})), None)
    if is_card_v2(card):
        notice = text_node("Upgrade your client to view this content")
        return {"title": title, "elements": [[{"tag": "img", "image_key": "img_upgrade"}, notice]]}
    texts = card_texts({"elements": card.get("elements")})
    return {"title": title, "elements": [[{"tag": "text", "text": text}] for text in texts]}
