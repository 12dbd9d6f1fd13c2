"""This module prints the demo's story."""

from rich.console import Console, Group, RenderableType
from rich.markdown import Markdown
from rich.padding import Padding
from rich.panel import Panel
from rich.table import Table
from rich.text import Text

from bot.demo import bubbles, words
from bot.demo.lark import Message
from bot.demo.lark.tenant import Tenant
from bot.demo.project import Project

console = Console(highlight=False, markup=False)

_COLOURS = {"blue": "blue", "green": "green", "orange": "yellow", "red": "red"}
_SIGNS = {"+": "green", "-": "red"}
_CARD_WIDTH = 76


def heading(text: str) -> None:
    console.print(f"\n{text}", style="bold")


def confirm(claim: str) -> None:
    console.print(f"  ✓ {claim}", style="green")


def message(sent: Message, tenant: Tenant, language: str) -> None:
    said = words.of(language)["terminal"]
    lines = [_block(block) for block in bubbles.blocks(sent, tenant)]
    if bubbles.is_edited(sent):
        lines.append(Text(said["edited"], style="dim"))
    if buttons := bubbles.buttons(sent):
        lines.append(Text("  ".join(f"[{button['label']}]" for button in buttons), style="bold"))
    body: RenderableType = Group(*lines)
    if header := bubbles.header(sent):
        colour, width = _COLOURS.get(header["colour"], "dim"), min(_CARD_WIDTH, console.width - 10)
        body = Panel(body, title=Text(header["title"]), title_align="left", border_style=colour, width=width)
    row = Table.grid()
    row.add_column(width=10)
    row.add_row(Text(f"  {said['bot' if sent.from_bot else 'you']}", "magenta" if sent.from_bot else "cyan"), body)
    console.print(row)


def changes(project: Project) -> None:
    for file in project.compared():
        if file["state"]:
            console.print(f"  {file['name']}", style="cyan")
            for sign, line in file["lines"]:
                console.print(Padding(Text(f"{sign} {line}", _SIGNS.get(sign, "")), (0, 0, 0, 4), expand=False))


def _block(block: dict[str, str]) -> RenderableType:
    if "markdown" in block:
        return Markdown(block["markdown"], code_theme="ansi_dark")
    return Text(block.get("text") or block.get("code") or block.get("mention") or "")
