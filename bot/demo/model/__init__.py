"""A scripted model for the real agents to call: the Responses API for Codex, and the Messages API for Claude Code.

A script is a list of steps, one for each time that the agent calls the model in a turn. The same script drives both.
"""

from bot.demo.model.call import Call
from bot.demo.model.messages import claude_env
from bot.demo.model.responses import CODE_MODE_MODEL, DIRECT_MODEL, IMAGE, USAGE, codex_config
from bot.demo.model.server import ScriptedModel
from bot.demo.model.steps import (
    Collect,
    Fail,
    Json,
    Poll,
    Say,
    Script,
    Step,
    Then,
    Tool,
    Wait,
    ask,
    ask_aside,
    draw,
    escalated,
    patch,
    question,
    report,
    run,
)

__all__ = [
    "CODE_MODE_MODEL",
    "DIRECT_MODEL",
    "IMAGE",
    "USAGE",
    "Call",
    "Collect",
    "Fail",
    "Json",
    "Poll",
    "Say",
    "Script",
    "ScriptedModel",
    "Step",
    "Then",
    "Tool",
    "Wait",
    "ask",
    "ask_aside",
    "claude_env",
    "codex_config",
    "draw",
    "escalated",
    "patch",
    "question",
    "report",
    "run",
]
