"""A person in a chat, and the project that they work on."""

import asyncio
import atexit
import contextlib
import functools
import json
import shutil
import subprocess
import tempfile
import time
from pathlib import Path

import psutil

from bot.demo.lark import Fault
from bot.demo.model import CODE_MODE_MODEL, DIRECT_MODEL, Say, Wait, run
from storage.audit import chain
from tests.waiting import until

MODELS = {"direct": DIRECT_MODEL, "code": CODE_MODE_MODEL}


def git(folder, *words):
    command = ["git", "-c", "user.name=Test", "-c", "user.email=test@example.invalid", *words]
    return subprocess.run(command, cwd=folder, check=True, capture_output=True, text=True).stdout.strip()


def _last_change(tx):
    """Reading a story is slow, and it seldom changes but with a record."""
    return chain.head(tx.connection()), time.perf_counter() // 0.5


@functools.cache
def _repository(mode):
    """Return a folder to copy, which is quicker than running git three times for each project."""
    path = Path(tempfile.mkdtemp(prefix="carryon-project-"))
    atexit.register(shutil.rmtree, path)
    (path / ".codex").mkdir()
    (path / ".codex" / "config.toml").write_text(f'model = "{MODELS[mode]}"\n')
    git(path, "init", "--quiet")
    with (path / ".git" / "config").open("a") as config:
        config.write("[user]\nname = Test\nemail = test@example.invalid\n")
    git(path, "add", ".")
    git(path, "commit", "--quiet", "--message", "Start")
    path.chmod(0o755)
    return path


class Project:
    def __init__(self, world, name, mode):
        self.name, self.path, self.mode = name, world.folder / name, mode
        self.scripts, self.threads = [], set()
        shutil.copytree(_repository(mode), self.path)

    def reset(self):
        """Put the folder back as it was at the start. Its threads stay."""
        shutil.rmtree(self.path)
        shutil.copytree(_repository(self.mode), self.path)
        self.scripts.clear()

    @property
    def folders(self):
        links = (self.path / ".git" / "worktrees").glob("*/gitdir")
        return [self.path, *(Path(link.read_text().strip()).parent for link in links)]


class Chat:
    def __init__(self, world, project, user, chat_id, group):
        self.world, self.lark, self.project = world, world.lark, project
        self.user, self.id, self.group = user, chat_id, group
        self.path = project.path
        self.grant = {"project": project.name, "users": [user], "chats": [chat_id] if group else []}

    @property
    def agent(self):
        return self.world.settings["projects"][self.project.name].get("agent", "codex")

    def set(self, **keys):
        self.world.settings["projects"][self.project.name].update(keys)
        self.world.service.save()

    def grant_to(self, *users):
        """In the place of those who have this chat's grant now."""
        self.grant["users"] = list(users)
        self.world.service.save()

    def revoke(self):
        self.grant_to()

    def expect(self, *steps):
        """What the model does in the project's next turn."""
        self.project.scripts.append(steps)

    async def say(self, text, **how):
        how = {"sender": self.user, "chat": self.id, "group": self.group, "mention_bot": self.group} | how
        return await self.lark.say(text, **how)

    async def talk(self, text, sender="ou_bystander", **how):
        """Says something to the group, and not to the bot."""
        return await self.say(text, sender=sender, mention_bot=False, **how)

    async def done(self, text="Go.", **how):
        """Has a request answered, and returns its message."""
        await self.reaches(request := await self.ask(text, Say("Done."), **how), "done")
        return request

    async def ask(self, text, *steps, **how):
        self.expect(*steps)
        return await self.say(text, **how)

    async def begin(self, text, *steps, then=(), **how):
        """Asks, and returns once `steps` are done and the turn is held open. Setting the gate lets `then` play."""
        pause = Wait()
        request = await self.ask(text, *steps, pause, *then, **how)
        await until(pause.reached.is_set)
        return request, pause.gate

    def gate_source(self, request, passing=0):
        """Holds up the planner at its fetch of the request's message, after letting some fetches pass."""
        if passing:
            self.lark.inject(Fault("get", message_id=request.id, times=passing))
        return self.lark.inject(Fault("get", message_id=request.id, gate=asyncio.Event()))

    async def audit(self, request):
        return await self.world.service.audit(request.id)

    async def story(self, request, wanted):
        seen = None

        async def look():
            nonlocal seen
            if seen == (seen := await self.world.service.db.read(_last_change)):
                return None
            story = await self.audit(request)
            return story if story and wanted(story) else None

        try:
            return await until(look)
        except TimeoutError:
            story = await self.audit(request) or {}
            told = [reply.text for reply in self.lark.replies_to(story.get("source_id", request.id))]
            gist = {key: story.get(key) for key in ("state", "turns", "decisions")}
            raise AssertionError(f"It never happened. {told} {gist} {self.world.crashes}") from None

    async def reaches(self, request, state):
        return await self.story(request, lambda story: story["state"] == state)

    async def held(self, request, reason, released_by=None):
        """Waits for this hold, and returns the decision."""

        def matches(decision):
            return decision["reason"] == reason and released_by in (None, decision["released_by"])

        def settled(story):
            return any(matches(made) or made["released_by"] != "itself" for made in story["decisions"][-1:])

        decision = (await self.story(request, settled))["decisions"][-1]
        if decision["action"] == "dispatch" and reason == "budget_spent":
            decision = (await self.story(request, lambda story: matches(story["decisions"][-1])))["decisions"][-1]
        assert matches(decision), decision
        return decision

    async def hears(self, message, words):
        """Waits for a reply to `message` that has these words, and returns it."""
        try:
            return await until(lambda: next((m for m in self.replies(message) if words in m.text), None))
        except TimeoutError:
            raise AssertionError(f"{words!r} is not in {[m.text for m in self.replies(message)]}") from None

    async def settle(self):
        """Waits until all that was said so far has been read and its replies sent."""
        await self.hears(await self.say("/help"), "/status")

    async def settle_errand(self, command):
        """Sends a command, and waits for whatever it answers."""
        message = await self.say(command)
        await until(lambda: self.replies(message))

    async def output_of(self, command):
        """Has the agent run a command, and returns what it was shown."""
        await self.reaches(await self.ask("Run it.", run(f"{{ {command}; }} 2>&1; true"), Say("Done.")), "done")
        return self.model_calls[-1].outputs[-1]

    def replies(self, message):
        """Without its receipt, which goes out apart from the rest."""
        return [reply for reply in self.lark.replies_to(message.id) if not reply.text.startswith("Queued.")]

    async def receipt(self, message):
        return await until(lambda: next((m for m in self.lark.replies_to(message.id) if "Queued." in m.text), None))

    async def post(self, kind, content, *steps, **how):
        if steps:
            self.expect(*steps)
        return await self.lark.post(kind, content, **{"sender": self.user, "chat": self.id} | how)

    def answers(self, message):
        return [reply.text for reply in self.replies(message) if reply.msg_type == "post"]

    async def click(self, card, label, **how):
        """Returns the toast."""
        return (await self.lark.click(card.id, label, **{"sender": self.user} | how))["toast"]["content"]

    def running(self, program):
        """The folder is compared first, since it is far cheaper to read than a command line."""
        found = []
        for process in psutil.process_iter():
            with contextlib.suppress(psutil.Error):
                if process.cwd() == str(self.path) and (words := process.cmdline())[:1] == [program]:
                    process.info = {"cmdline": words}
                    found.append(process)
        return found

    def read(self, name):
        path = self.path / name
        return path.read_text() if path.exists() else None

    @property
    def model_calls(self):
        return [call for call in self.world.model.calls if call.thread_id in self.project.threads]

    @property
    def conversions(self):
        return [call for call in self.model_calls if call.converts]

    @property
    def prompts(self):
        """The input of each turn that reached the model."""
        return list({call.turn_id: call.prompt for call in self.model_calls}.values())

    @property
    def asked(self):
        """The same, without the group's earlier messages."""
        return [prompt.partition("\n\nBelow are the messages in this group")[0] for prompt in self.prompts]

    @property
    def earlier(self):
        """For each turn, the group's earlier messages that came with it."""
        lists = (prompt.partition("is one message.\n\n")[2] or "[]" for prompt in self.prompts)
        return [json.JSONDecoder().raw_decode(text)[0] for text in lists]
