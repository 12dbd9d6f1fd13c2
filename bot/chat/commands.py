"""Each chat command is one row of `COMMANDS`. Parsing, permissions and /help are all derived from that table.

To add a command, write its handler in `bot.chat.handlers`, add its row here, add its line to `[help.command]` in each
catalogue and its Chinese name to `[names.command]` in zh.toml, and list it in docs/chat.md.
"""

from collections.abc import Callable
from dataclasses import KW_ONLY, dataclass
from enum import Enum, auto

from bot.chat import access_handlers, handlers, parser, schedule_handlers
from bot.chat.handlers import Invocation
from bot.chat.parser import Command, Parser
from bot.words import Words
from core.commands import abilities, permissions
from core.replies import notify
from storage import notice_types
from storage.db.database import Tx
from storage.states import NoticeKind


class Permission(Enum):
    """This says who may send a command. A handler may refuse more, such as ending another person's work."""

    ANYONE = auto()
    GRANT_OR_ADMIN = auto()
    GRANT = auto()
    ADMIN = auto()
    GRANT_AND_ADMIN = auto()

    @property
    def needs_grant(self) -> bool:
        """Say whether even an admin needs a grant."""
        return self in (Permission.GRANT, Permission.GRANT_AND_ADMIN)

    @property
    def admin_only(self) -> bool:
        return self in (Permission.ADMIN, Permission.GRANT_AND_ADMIN)


# These are the forms that an argument can take. Each says whether a message has that form.

ArgumentForm = Callable[[Invocation], bool]


def nothing(sent: Invocation) -> bool:
    return not sent.command.argument


def anything(_: Invocation) -> bool:
    return True


def optional_number(sent: Invocation) -> bool:
    return nothing(sent) or sent.number is not None


def optional_word(word: str) -> ArgumentForm:
    return lambda sent: sent.command.argument in ("", word)


def words_up_to(count: int) -> ArgumentForm:
    return lambda sent: len(sent.command.text.split()) <= count


def task(sent: Invocation) -> bool:
    return bool(sent.command.text.strip()) or sent.has_materials


def correction(sent: Invocation) -> bool:
    """Materials pass here, so that the handler can say why it refuses them."""
    return not nothing(sent) or sent.has_materials


def queue_action(sent: Invocation) -> bool:
    match sent.command.argument.split():
        case ["drop", word]:
            return bool(parser.number(word))
        case words:
            return words in ([], ["clear"])


@dataclass(frozen=True)
class CommandSpec:
    """The default of each column is its safe value, so a row names only what it allows."""

    name: str
    handler: Callable[[Tx, Invocation], None]
    access: Permission = Permission.GRANT_AND_ADMIN
    takes: ArgumentForm = nothing
    _: KW_ONLY
    admin_argument: str | None = None
    """Only an admin may give this argument."""
    inside_session: bool = True
    """It shows or uses the open session's work, so a grant for another project is not enough.

    Set this to False only if the command needs no such check, or if its transaction makes its own.
    """
    read_only: bool = False
    """It changes nothing. If it was sent before a restore, it is dropped, and is not offered again."""
    overtakes: bool = False
    """It is acted on even while an earlier entry of the chat's inbox keeps failing."""
    space_optional: bool = False
    """Punctuation or Chinese may follow the name directly. Set this if the command keeps the agent from writing."""
    help_under: str | None = None
    """It has no line of its own in /help, and is explained in the line of this other command."""


_ROWS = (  # /help lists them in this order.
    CommandSpec("status", handlers.show_status, Permission.GRANT_OR_ADMIN, read_only=True),
    CommandSpec(
        "stop",
        handlers.stop_work,
        Permission.GRANT_OR_ADMIN,
        anything,  # It is safer to stop than to refuse an argument.
        admin_argument="all",
        inside_session=False,
        overtakes=True,
        space_optional=True,
    ),
    CommandSpec(
        "pause",
        handlers.pause_turn,
        Permission.GRANT_OR_ADMIN,
        anything,
        inside_session=False,
        overtakes=True,
        space_optional=True,
    ),
    CommandSpec("resume", handlers.resume_turn, Permission.GRANT, optional_number, help_under="pause"),
    CommandSpec("continue", handlers.continue_held_work, Permission.GRANT, optional_number),
    CommandSpec("approve", handlers.approve, Permission.GRANT_OR_ADMIN, optional_word("session"), inside_session=False),
    CommandSpec("deny", handlers.deny, Permission.GRANT_OR_ADMIN, anything, inside_session=False, help_under="approve"),
    CommandSpec("ps", handlers.list_terminals, Permission.GRANT_OR_ADMIN, inside_session=False, read_only=True),
    CommandSpec(
        "kill",
        handlers.kill_terminal,
        Permission.GRANT_OR_ADMIN,
        optional_number,
        inside_session=False,
        help_under="ps",
    ),
    CommandSpec(
        "keep",
        handlers.keep_terminal,
        Permission.GRANT_OR_ADMIN,
        optional_number,
        inside_session=False,
        help_under="ps",
    ),
    CommandSpec("steer", handlers.steer, Permission.GRANT, correction, inside_session=False),
    CommandSpec("queue", handlers.show_or_drop_queue, Permission.GRANT_OR_ADMIN, queue_action),
    CommandSpec("ask", handlers.ask, Permission.GRANT, task, inside_session=False, space_optional=True),
    CommandSpec("goal", handlers.goal, Permission.GRANT, task, inside_session=False, space_optional=True),
    CommandSpec("plan", handlers.plan, Permission.GRANT, task, inside_session=False, space_optional=True),
    CommandSpec("review", handlers.review, Permission.GRANT, words_up_to(1), inside_session=False, space_optional=True),
    CommandSpec("fork", handlers.fork, Permission.GRANT, words_up_to(0), inside_session=False),
    CommandSpec("handoff", handlers.hand_off, Permission.GRANT, words_up_to(0)),
    CommandSpec("schedule", schedule_handlers.schedule, Permission.GRANT_OR_ADMIN, anything, inside_session=False),
    CommandSpec("diff", handlers.show_diff, Permission.GRANT, inside_session=False, read_only=True),
    CommandSpec("model", handlers.show_or_set_model, Permission.GRANT, anything, inside_session=False),
    CommandSpec(
        "project", handlers.switch_project, Permission.GRANT, anything, inside_session=False, help_under="model"
    ),
    CommandSpec(
        "sessions", handlers.reopen_session, Permission.GRANT, optional_number, inside_session=False, help_under="model"
    ),
    CommandSpec("compact", handlers.compact, Permission.GRANT, inside_session=False),
    CommandSpec("new", handlers.new_session, Permission.GRANT_OR_ADMIN, inside_session=False),
    CommandSpec("grant", access_handlers.grant, Permission.ADMIN, anything, inside_session=False, space_optional=True),
    CommandSpec(
        "revoke",
        access_handlers.revoke,
        Permission.ADMIN,
        anything,
        inside_session=False,
        space_optional=True,
        help_under="grant",
    ),
    CommandSpec("whoami", access_handlers.who_am_i, Permission.ANYONE, anything, inside_session=False, read_only=True),
    CommandSpec(
        "holds", access_handlers.list_holds, Permission.ADMIN, optional_number, inside_session=False, read_only=True
    ),
    CommandSpec(
        "takeover",
        access_handlers.take_over_hold,
        Permission.ADMIN,
        optional_number,
        inside_session=False,
        help_under="holds",
    ),
    CommandSpec("restart", handlers.restart, Permission.ADMIN, optional_word("force"), inside_session=False),
    CommandSpec("help", handlers.show_help, Permission.GRANT_OR_ADMIN, anything, inside_session=False, read_only=True),
)
COMMANDS = {row.name: row for row in _ROWS}

_CHINESE = Words.of("zh")  # The names of both languages work, whichever the bot speaks.
_PARSER = Parser(
    names={name: name for name in COMMANDS} | {chinese: name for name, chinese in _CHINESE.names("command").items()},
    space_optional=[row.name for row in _ROWS if row.space_optional],
    keywords={chinese: word for word, chinese in _CHINESE.names("keyword").items()},
)
parse = _PARSER.parse


def spec_of(command: Command | None) -> CommandSpec | None:
    return COMMANDS.get(command.name) if command else None


def needs_grant(command: Command | None) -> bool:
    """Say whether even an admin needs a grant. A task does. An unknown command only gets a hint, so it does not."""
    spec = spec_of(command)
    return spec.access.needs_grant if spec else command is None


def is_for_anyone(command: Command | None) -> bool:
    return (spec := spec_of(command)) is not None and spec.access is Permission.ANYONE


def is_stop(command: Command | None) -> bool:
    """A person whose grant was taken back may still send this one command, to end their own work."""
    return command is not None and command.name == "stop"


def run(tx: Tx, sent: Invocation) -> None:
    """Run the command, or tell the sender why not. The caller has already refused a sender who lacks a grant."""
    command, origin = sent.command, sent.origin
    if not (spec := spec_of(command)):
        shown = f"/{command.name[:40]}" + (" …" if command.argument else "")
        notify.answer(tx, origin, notice_types.UnknownCommand(shown, _PARSER.closest(command.name[:40])))
    elif not sent.admin and (spec.access.admin_only or command.argument == spec.admin_argument):
        notify.answer(tx, origin, NoticeKind.NEEDS_ADMIN)
    elif not spec.takes(sent):
        notify.answer(tx, origin, notice_types.MisusedCommand(spec.name, only_text=False))
    elif agent := abilities.agent_lacking(tx, origin, sent.granted, spec.name):
        notify.answer(tx, origin, notice_types.AgentCannot(spec.name), agent)
    elif not (spec.inside_session and permissions.keep_out(tx, origin, sent.settings)):
        spec.handler(tx, sent)
