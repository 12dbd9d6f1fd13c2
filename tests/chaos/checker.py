"""Judging a campaign by files, model calls, chat messages and the process table. It never opens Carryon's database."""

import contextlib
import re
from collections import Counter

from core.agents.errors import AgentError
from tests.chaos.tasks import CONTINUATIONS, KINDS, named_in
from tests.journeys.world import processes_in, until

WAITING = "Waiting for the model"


def check(world, tasks, runtime_kills, early_stops, refused):
    """Each kind of fault, with the cases of it."""
    effects = Counter(line for project in world.projects for line in effects_in(project.path))
    turns = Counter(
        named
        for named, _ in {(named_in(call), call.turn_id) for call in world.model.calls if call.turn_id not in refused}
    )
    # A request may wait for the provider twice. A repeated card would get no update, and so would still say "Waiting".
    ours = [message for message in world.lark.messages() if message.from_bot]
    sent = Counter((it.reply_to, str(it.versions[0])) for it in ours if WAITING not in str(it.versions[0]))

    def undone(task):
        return task.as_planned and any(not effects[f"{task.name} {effect}"] for effect in KINDS[task.kind][2])

    def excused(task):
        return any(agent == task.chat.agent and task.began - 1 <= at <= task.ended for agent, at in runtime_kills)

    return {
        "lost": [_account(task) for task in tasks if not task.visibly_over or undone(task)],
        "repeated effects": [line for line, count in effects.items() if count > 1],
        "replayed turns": [name for (name, _, first), count in turns.items() if first and count > 1],
        "duplicate replies": [text[:200] for (_, text), count in sent.items() if count > 1],
        "cards that still wait for the provider": [it.reply_to for it in ours if WAITING in it.text],
        "second or unearned continuations": [
            name for (name, kind, first), count in turns.items() if not first and count > CONTINUATIONS.get(kind, 0)
        ],
        "early stops": early_stops,
        "needless holds or failures": [
            _account(task) for task in tasks if task.visibly_over and not task.as_planned and not excused(task)
        ],
        "stray processes": [
            f"{each.pid} {' '.join(each.info['cmdline'])[:200]}" for each in processes_in(world.folder)
        ],
    }


async def forks_that_stay(world):
    """Those that no runtime has let go of within the usual patience. Nothing in a campaign writes to a fork's topic."""

    async def forks():
        found = []
        for link in (link for service in world.instances for link in service.data_dir.glob("codex-*.sock")):
            with contextlib.suppress(AgentError):  # it has been killed
                async with world.another_client(socket=link) as codex:
                    for thread in (await codex.call("thread/loaded/list", limit=1000))["data"]:
                        read = await codex.call("thread/read", threadId=thread)
                        found += [thread] if re.fullmatch("[0-9a-f]{32}", read["thread"]["threadSource"] or "") else []
        # Claude Code's relay keeps a temporary fork's files for as long as that is loaded.
        live = (it for it in world.instances if any(it.data_dir.glob("claude-*.sock")))
        return found + [path.name for it in live for path in it.data_dir.glob("claude-conversions/*/*.jsonl")]

    async def none():
        return not await forks()

    with contextlib.suppress(TimeoutError):
        await until(none)
    return await forks()


def _account(task):
    said = [re.findall(r"'(?:text|content)': '([^']{0,120})", str(reply.versions)) for reply in task.replies]
    return f"{task.text} After {task.ended - task.began:.0f} s: {said}"


def effects_in(folder):
    return (folder / "effects").read_text().splitlines() if (folder / "effects").exists() else []
