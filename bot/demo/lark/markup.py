"""This module handles markup as Lark does: mentions, links, and the lossy expansion of Markdown into post nodes."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, field

from markdown_it import MarkdownIt
from markdown_it.tree import SyntaxTreeNode

from .message import EVERYONE, Json, Mention

AT = re.compile(r"""<at\s+\w*id\s*=\s*["']?([\w-]+)[^<>]*>(?:([^<]*)</at>)?""", re.IGNORECASE)
URL = re.compile(r"(?<!\]\()(?<!\[)(https?://[!#-'*-;=?-Z^-~]*[\w/])", re.ASCII)

_STYLES = {"strong": "bold", "em": "italic", "s": "lineThrough"}
# Without text_join, an escaped "<" stays apart from the "at" after it and so opens no tag.
_PARSER = MarkdownIt("js-default").disable("text_join")


class Mentions(list[Mention]):
    """This lists the people mentioned in one message, in the order of their placeholders."""

    def add(self, open_id: str, name: str | None = None) -> Mention:
        if known := next((mention for mention in self if mention.id == open_id), None):
            return known
        number = sum(mention.id != EVERYONE for mention in self) + 1
        self.append(Mention("@_all" if open_id == EVERYONE else f"@_user_{number}", open_id, name or open_id))
        return self[-1]

    def replace_tags(self, text: str) -> str:
        return AT.sub(lambda tag: self.add(tag[1], tag[2]).key, text)

    def node(self, open_id: str, name: str | None = None) -> Json:
        mention = self.add(open_id, name)
        return {"tag": "at", "user_id": mention.key, "user_name": mention.name, "style": []}

    def split_tags(self, run: Json) -> Iterator[Json]:
        """Cut a text node around its <at> tags."""
        text, start = run["text"], 0
        for tag in AT.finditer(text):
            if before := text[start : tag.start()]:
                yield run | {"text": before}
            yield self.node(tag[1], tag[2])
            start = tag.end()
        if rest := text[start:]:
            yield run | {"text": rest}


def text_node(text: str, style: tuple[str, ...] = ()) -> Json:
    return {"tag": "text", "text": text, "style": list(style)}


def link_urls(node: Json) -> Iterator[Json]:
    """Cut a text node around its bare URLs. Other nodes pass through."""
    if node["tag"] != "text":
        yield node
        return
    for index, piece in enumerate(URL.split(node["text"])):
        if piece:
            yield node | {"text": piece} | ({"tag": "a", "href": piece} if index % 2 else {})


def rewrite_tables(source: str) -> str:
    """Replace each table's alignment row with Lark's own spelling of it."""
    lines = source.split("\n")
    for token in _PARSER.parse(source):
        if token.type == "table_open" and token.map and (row := token.map[0] + 1) < len(lines):
            margin = re.split(r"[-:|]", lines[row], maxsplit=1)[0]
            lines[row] = margin + "|" + " --- |" * len(re.findall("-+", lines[row]))
    return "\n".join(lines)


def image_keys(source: str) -> list[str]:
    """Return the target of each Markdown image. Lark takes it for the key of an upload."""
    spans = (span for block in _PARSER.parse(source) for span in block.children or []) if "![" in source else ()
    return [str(span.attrs["src"]) for span in spans if span.type == "image"]


def expand_markdown(source: str, mentions: Mentions, *, mentions_in_code: bool) -> list[list[Json]]:
    expansion = _Expansion(rewrite_tables(source).split("\n"), mentions, mentions_in_code)
    expansion.block(SyntaxTreeNode(_PARSER.parse(source)), depth=0)
    return expansion.rows


@dataclass
class _Expansion:
    lines: list[str]
    mentions: Mentions
    mentions_in_code: bool
    rows: list[list[Json]] = field(default_factory=list)
    list_mark: str = ""  # This mark is put on the first row of its list item.

    def block(self, node: SyntaxTreeNode, depth: int) -> None:
        match node.type:
            case "inline":
                self._new_row()
                self._inline(node, ())
            case "fence" | "code_block":
                language = node.info.strip().upper() or "PLAIN_TEXT"
                self._new_row({"tag": "code_block", "language": language, "text": self._code(node.content)})
            case "hr":
                self._new_row({"tag": "hr"})
            case "table" if node.map:
                self._new_row(*self.mentions.split_tags(text_node("\n".join(self.lines[slice(*node.map)]))))
            case "list_item":
                self.list_mark = "    " * depth + (f"{node.info}. " if node.info else "- ")
                for child in node.children:
                    self.block(child, depth + 1)
            case _:
                for child in node.children:
                    self.block(child, depth)

    def _inline(self, node: SyntaxTreeNode, style: tuple[str, ...]) -> None:
        match node.type:
            case "text" | "text_special":
                for piece in self.mentions.split_tags(text_node(node.content, style)):
                    self.rows[-1] += link_urls(piece)
            case "code_inline":
                self.rows[-1].append(text_node(self._code(node.content), style))
            case "softbreak" | "hardbreak":
                self._new_row()
            case "image":
                self.rows[-1].append({"tag": "img", "image_key": node.attrs["src"]})
            case "link" if URL.match(href := str(node.attrs["href"])):
                label = self.mentions.replace_tags("".join(t.content for t in node.to_tokens()))
                self.rows[-1].append(text_node(label, style) | {"tag": "a", "href": href})
            case kind:
                for child in node.children:
                    self._inline(child, (*style, _STYLES[kind]) if kind in _STYLES else style)

    def _new_row(self, *nodes: Json) -> None:
        self.rows.append([text_node(self.list_mark), *nodes] if self.list_mark else [*nodes])
        self.list_mark = ""

    def _code(self, code: str) -> str:
        return self.mentions.replace_tags(code) if self.mentions_in_code else code
