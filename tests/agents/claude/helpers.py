import json
import os

import psutil

from bot.demo.model import Tool
from core.agents.claude import program
from core.agents.claude.home import Home
from core.agents.types import CallStatus

SUCCEEDED, FAILED, NOT_RUN = CallStatus.SUCCEEDED, CallStatus.FAILED, CallStatus.NOT_RUN


def read(path):
    return Tool("Read", {"file_path": str(path)})


def write(path, content="new"):
    return Tool("Write", {"file_path": str(path), "content": content})


def edit(path, old="old", new="new"):
    return Tool("Edit", {"file_path": str(path), "old_string": old, "new_string": new})


def shown(project):
    """All that the model has been sent."""
    return json.dumps([call.body for call in project.model_calls])


def outputs(project):
    return project.model_calls[-1].outputs


def statuses(view):
    return [call.status for call in view.calls]


def home(rig):
    return Home(rig.folder / "agent")


def descendants(rig):
    return psutil.Process(rig.pid).children(recursive=True)


def claude_of(project):
    """The thread's running Claude Code, if it has one."""
    for process in descendants(project.rig):
        words = _command_line(process)
        if words[:1] == [program.path()] and any(project.thread_id in word for word in words):
            return process
    return None


def sleeping(seconds):
    """Look at the whole machine, since a process that escaped would be nobody's descendant."""
    return [it for it in psutil.process_iter() if _command_line(it) == ["sleep", str(seconds)]]


def in_a_terminal(rig):
    """The environment of a person who runs the pinned Claude Code on the same home."""
    return dict(os.environ) | {"CLAUDE_CONFIG_DIR": str(home(rig).root)}


def _command_line(process):
    try:
        return process.cmdline()
    except psutil.Error:
        return []
