"""A bot that calls the simulated Lark's API directly, sharing no code with Carryon's."""

import json
from dataclasses import dataclass

import aiohttp

from bot.demo.lark import LarkSimulator
from config.settings import Lark

MESSAGES = "/im/v1/messages"


def app_of(sim, url=None):
    return Lark(app_id=sim.app_id, app_secret=sim.app_secret, transport="websocket", domain=url or sim.url)


def md(source):
    return {"zh_cn": {"content": [[{"tag": "md", "text": source}]]}}


def card(text, *, shared=True):
    return {
        "schema": "2.0",
        "config": {"update_multi": shared},
        "header": {"title": {"tag": "plain_text", "content": "Working"}},
        "body": {"elements": [{"tag": "div", "text": {"tag": "plain_text", "content": text}}]},
    }


def content_of(item):
    return json.loads(item["body"]["content"])


@dataclass
class Client:
    sim: LarkSimulator
    http: aiohttp.ClientSession
    token: str = ""

    def request(self, method, path, body=None, **query):
        headers = {"Authorization": f"Bearer {self.token}"} if self.token else {}
        url = f"{self.sim.url}/open-apis{path}"
        return self.http.request(method, url, json=body, params=query, headers=headers)

    async def call(self, method, path, body=None, **query):
        async with self.request(method, path, body, **query) as response:
            assert response.headers["X-Tt-Logid"]
            return await response.json()

    async def log_in(self, secret=None):
        body = {"app_id": self.sim.app_id, "app_secret": secret or self.sim.app_secret}
        answer = await self.call("POST", "/auth/v3/tenant_access_token/internal", body)
        self.token = answer.get("tenant_access_token", "")
        return answer

    async def reply(self, target, content=None, msg_type="text", **extra):
        body = {"msg_type": msg_type, "content": json.dumps(content or {"text": "ok"}), **extra}
        return await self.call("POST", f"{MESSAGES}/{target}/reply", body)

    async def send(self, content=None, msg_type="text"):
        question = await self.sim.say("question")
        await self.reply(question.id, content, msg_type)
        return self.sim.replies_to(question.id)[0]

    async def get(self, message_id, **query):
        return await self.call("GET", f"{MESSAGES}/{message_id}", **query)

    async def item(self, message_id, **query):
        return (await self.get(message_id, **query))["data"]["items"][0]

    async def listing(self, container="oc_a", kind="chat", **query):
        return await self.call("GET", MESSAGES, container_id_type=kind, container_id=container, **query)

    async def patch(self, message_id, content):
        return (await self.call("PATCH", f"{MESSAGES}/{message_id}", {"content": json.dumps(content)}))["code"]
