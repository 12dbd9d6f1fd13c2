"""This module compares a reply as Lark returns it with what was sent. Identity must match; content is graded."""

import json
import re
from collections.abc import Iterator
from dataclasses import dataclass

from markdown_it import MarkdownIt

from bot.lark.api import Item
from bot.lark.content import Node, Post
from bot.lark.events import is_person
from bot.lark.messages import Outgoing, texts_in
from storage.states import Verdict

_BLOCKS = MarkdownIt("js-default").disable(["table", "inline"])
_SPANS = MarkdownIt("js-default", {"maxNesting": 6})  # Each level of brackets makes the parser read the text again.
_RULE = re.compile(r"^(?=.*\|)(?=.*-)[ \t>|:-]+$", re.MULTILINE)
# Lark's expansion of Markdown may keep, drop or rewrite these: list marks, a table's rule, and inline marks.
_MARKS = re.compile(r"^[ \t>]*(?:(?:[-+*•]|[0-9]{1,9}[.)])[ \t]+)+|^[ \t>|:-]+$|[|*_`~\\]", re.MULTILINE)
_MENTION = re.compile(r"""<at (?![^<>]*=["']?all\b)[^<>]*>[^<>]*</at>|@_user_[0-9]+""")


@dataclass(frozen=True)
class Address:
    """An address says where a reply must be found, and who must have sent it."""

    app_id: str
    chat_id: str
    topic: str
    parent_id: str | None


def judge(item: Item, sent: Outgoing, address: Address) -> tuple[Verdict, str | None]:
    """Return the verdict and, unless it is good, one word for what is wrong."""
    if item.deleted:
        return Verdict.MISSING, "deleted"
    if wrong := next(_misplaced(item, sent, address), None):
        return Verdict.DIFFERENT, wrong
    try:
        verdict = {"interactive": _grade_card, "post": _grade_post}.get(sent.msg_type, _grade_file)(item, sent)
    except ValueError:
        return Verdict.UNREADABLE, "content"
    return verdict, None if verdict.verified else "content"


def _misplaced(item: Item, sent: Outgoing, address: Address) -> Iterator[str]:
    if item.chat_id != address.chat_id and not is_person(address.chat_id):  # Lark chose the chat.
        yield "chat"
    if (item.sender.id, item.sender.sender_type) != (address.app_id, "app"):
        yield "sender"
    # Inside a topic, Lark may name the topic's first message as the parent.
    in_topic = address.parent_id and address.topic and item.thread_id == address.topic
    if (item.parent_id or None) != address.parent_id and not in_topic:
        yield "parent"
    if item.msg_type != sent.msg_type:
        yield "type"
    # Lark may name the person whom a card mentions by an id of another kind.
    unexpected = [mention for mention in item.mentions or [] if mention.open_id not in sent.mentions]
    renamed = all(it.key != "@_all" and not it.open_id.startswith("ou_") for it in unexpected)
    if unexpected and not (renamed and len(item.mentions or []) <= len(sent.mentions)):
        yield "mentions"


def _grade_card(item: Item, sent: Outgoing) -> Verdict:
    card = json.loads(item.content)
    if card == sent.content:
        return Verdict.EXACT
    return Verdict.EQUIVALENT if _card_words(card) == _card_words(sent.content) else Verdict.DIFFERENT


def _card_words(card: object) -> list[str]:
    """Return a card's texts. A mention of one person counts the same however Lark spells it."""
    return sorted("<at>" if _MENTION.fullmatch(text.strip()) else _squeeze(text) for text in texts_in(card))


def _grade_file(item: Item, sent: Outgoing) -> Verdict:
    """Lark may give a file a key of its own in each message. The bytes are not fetched back."""
    shown = json.loads(item.content)
    if all(shown.get(name) == key for name, key in sent.content.items()):
        return Verdict.EXACT
    named = sent.msg_type == "image" or shown.get("file_name") == (sent.file or {}).get("file_name")
    return Verdict.EQUIVALENT if named else Verdict.DIFFERENT


def _grade_post(item: Item, sent: Outgoing) -> Verdict:
    post, rows = Post.model_validate_json(item.content), Post.model_validate(sent.content["zh_cn"]).content
    returned = post.content_v2 or post.content
    source = _text(rows)
    if post.title or any(_foreign(node, source) for row in returned for node in row):
        return Verdict.DIFFERENT
    if _text(returned) == source:
        return Verdict.EXACT
    if _is_markdown(returned):  # Lark kept the source, so only its spacing and table rules may differ.
        same = _squeeze(_without_rules(_text(returned))) == _squeeze(_without_rules(source))
    elif _is_markdown(rows):
        same = _bare(_text(returned)) in (_bare(_shown(rows, tables)) for tables in (False, True))
    else:
        same = _squeeze(_text(returned)) == _squeeze(source)
    return Verdict.EQUIVALENT if same else Verdict.DIFFERENT


def _text(rows: list[list[Node]]) -> str:
    return "\n".join("".join(node.text for node in row) for row in rows)


def _is_markdown(rows: list[list[Node]]) -> bool:
    return any(node.tag == "md" for row in rows for node in row)


def _foreign(node: Node, source: str) -> bool:
    """Return whether a node links to or shows something that the reply never named."""
    return not is_named(node.href or node.image_key or node.file_key, source)


def is_named(target: str, source: str) -> bool:
    """Return whether a text has this link or key. Lark adds a scheme to a bare address, and encodes it."""
    if target in source:
        return True
    return _SPANS.normalizeLinkText(re.sub(r"^(https?://|mailto:)", "", target)).rstrip("/") in source


def _shown(rows: list[list[Node]], tables_as_written: bool) -> str:
    return "\n".join(_visible(_text([row]), tables_as_written) if _is_markdown([row]) else _text([row]) for row in rows)


def _visible(markdown: str, tables_as_written: bool) -> str:
    """Return the text that a reader sees. Lark may leave a table's cells as they were written, including links."""
    lines, blocks = markdown.split("\n"), []
    links: dict[str, object] = {}
    for block in _BLOCKS.parse(markdown, links):
        if block.type in ("fence", "code_block"):
            blocks.append(block.content)
        elif block.type == "inline" and block.map and tables_as_written and _RULE.search(block.content):
            blocks.extend(lines[slice(*block.map)])
        elif block.type == "inline":
            (inline,) = _SPANS.parseInline(block.content, links)
            spans = (span for span in inline.children or [] if span.type != "image")
            blocks.append("".join("\n" if span.type.endswith("break") else span.content for span in spans))
    return "\n".join(blocks)


def _without_rules(markdown: str) -> str:
    return _RULE.sub("", markdown)


def _bare(text: str) -> str:
    return _squeeze(_MARKS.sub("", text))


def _squeeze(text: str) -> str:
    return "".join(text.split())
