"""Triggers in a test's world, and calls to them as GitHub, GitLab and a script make them."""

import hmac
import json
import socket
import uuid
from urllib.parse import urlencode

import aiohttp

from tests.waiting import until

SECRET = "4f1c9a7be2d84d0f9b35c6a8e07d21aa"
PROMPT = "Find out why the build failed."


def workflow_run(conclusion="failure", message="Add the export"):
    run = {"id": 41, "name": "CI", "head_branch": "main", "head_sha": "9c" * 20, "event": "push", "run_attempt": 1}
    run |= {"status": "completed", "conclusion": conclusion, "head_commit": {"message": message}, "pull_requests": []}
    return {
        "action": "completed",
        "workflow_run": run | {"html_url": "https://github.example/team/app/actions/runs/41"},
        "workflow": {"id": 7, "name": "CI", "path": ".github/workflows/ci.yml"},
        "repository": {"id": 3, "full_name": "team/app", "private": True},
        "sender": {"login": "developer", "type": "User"},
    }


PING = {"zen": "A saying.", "hook_id": 5, "hook": {"type": "Repository", "id": 5, "events": ["workflow_run"]}}


def pipeline(status="failed"):
    return {
        "object_kind": "pipeline",
        "object_attributes": {"id": 31, "iid": 3, "ref": "main", "tag": False, "sha": "9c" * 20, "status": status},
        "user": {"id": 1, "username": "developer"},
        "project": {"id": 1, "path_with_namespace": "team/app", "web_url": "https://gitlab.example/team/app"},
        "builds": [
            {"id": 380, "stage": "build", "name": "compile", "status": "success"},
            {"id": 381, "stage": "test", "name": "unit", "status": status},
        ],
    }


def from_github(payload, event="workflow_run", secret=SECRET, delivery=None, form=False):
    body = (urlencode({"payload": json.dumps(payload)}) if form else json.dumps(payload)).encode()
    return body, {
        "Content-Type": "application/x-www-form-urlencoded" if form else "application/json",
        "User-Agent": "GitHub-Hookshot/0000000",
        "X-GitHub-Event": event,
        "X-GitHub-Hook-ID": "5",
        "X-GitHub-Delivery": delivery or str(uuid.uuid4()),
        "X-Hub-Signature-256": "sha256=" + hmac.new(secret.encode(), body, "sha256").hexdigest(),
    }


def from_gitlab(payload, secret=SECRET, key=None):
    return json.dumps(payload).encode(), {
        "Content-Type": "application/json",
        "X-Gitlab-Event": "Pipeline Hook",
        "X-Gitlab-Event-UUID": str(uuid.uuid4()),
        "X-Gitlab-Webhook-UUID": str(uuid.uuid4()),
        "Idempotency-Key": key or str(uuid.uuid4()),
        "X-Gitlab-Token": secret,
    }


def from_script(body=b"", secret=SECRET, key=None):
    return body, {"Authorization": f"Bearer {secret}"} | ({"Idempotency-Key": key} if key else {})


async def post(url, call):
    """Return the status and the JSON answer."""
    body, headers = call
    async with aiohttp.ClientSession() as client, client.post(url, data=body, headers=headers) as response:
        return response.status, await response.json()


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as server:
        return server.getsockname()[1]


def introduce(chat):
    """Let Lark know a chat in which nobody has written yet."""
    chat.lark.is_group[chat.id] = chat.group
    if not chat.group:
        chat.lark.direct_chats[chat.user] = chat.id


async def card_of(world, run_id):
    return await until(lambda: next((it for it in world.lark.messages() if it.from_bot and run_id in it.text), None))


class Hook:
    """A trigger whose owner and chat are those of `chat`."""

    def __init__(self, chat, /, **keys):
        self.chat, self.world = chat, chat.world
        self.table = {"name": f"ci-{chat.id}", "project": chat.project.name, "chat": chat.id, "owner": chat.user}
        self.table |= {"prompt": PROMPT, "secret": SECRET} | keys
        self.world.settings.setdefault("triggers", []).append(self.table)
        self.world.service.save()
        introduce(chat)

    def url(self, service=None, name=None):
        base = (service or self.world.service).webhook.removesuffix("/lark/events")
        return f"{base}/triggers/{name or self.table['name']}"

    async def call(self, call=None, **where):
        return await post(self.url(**where), call or from_script())

    async def order(self, call=None, **where):
        """Return the id of the run."""
        status, answer = await self.call(call, **where)
        assert status == 202, answer
        return answer["id"]

    async def start(self, *steps, call=None, **where):
        """Start a run whose turn plays these steps, and return its card."""
        self.chat.expect(*steps)
        return await card_of(self.world, await self.order(call, **where))

    async def runs(self):
        return json.loads((await self.world.cli("audit", "runs", "--name", self.table["name"], "--json")).stdout)

    @property
    def cards(self):
        return [it for it in self.world.lark.messages() if f"The trigger {self.table['name']} " in it.text]
