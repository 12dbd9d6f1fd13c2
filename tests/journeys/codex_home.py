"""A Codex home like a real user's: a login, an MCP server, and settings that were made for a terminal."""

import base64
import json
import sys
import tomllib
from datetime import UTC, datetime

import tomli_w

from bot.demo.model import Tool
from tests.journeys import mcp_server

INSTRUCTIONS = "Write in British English."


def add_to_config(world, **keys):
    path = world.home / "config.toml"
    path.write_text(tomli_w.dumps(tomllib.loads(path.read_text()) | keys))


def set_provider(world, **keys):
    providers = tomllib.loads((world.home / "config.toml").read_text())["model_providers"]
    add_to_config(world, model_providers={"scripted": providers["scripted"] | keys})


def set_key(world, key):
    (world.home / "auth.json").write_text(json.dumps({"auth_mode": "apikey", "OPENAI_API_KEY": key}))


def chatgpt_login(account_id="made-up"):
    """It is made up, and so fresh that Codex does not try to renew it."""
    account = {"chatgpt_plan_type": "pro", "chatgpt_account_id": account_id}
    claims = json.dumps({"exp": 2**32, "https://api.openai.com/auth": account}).encode()
    token = f"e30.{base64.urlsafe_b64encode(claims).decode().rstrip('=')}.made-up"
    tokens = {"id_token": token, "access_token": token, "refresh_token": "made-up", "account_id": account_id}
    return {"auth_mode": "chatgpt", "tokens": tokens, "last_refresh": datetime.now(UTC).isoformat()}


def use_login(world):
    """Have the provider take the login in the home. Anything else that Codex sends ends at the scripted model too."""
    set_provider(world, requires_openai_auth=True)
    add_to_config(world, chatgpt_base_url=f"{world.model.url}/backend-api/")
    world.service.env["HTTPS_PROXY"] = world.model.url.removesuffix("/v1")


def tickets(world, **keys):
    return {"command": sys.executable, "args": ["-S", mcp_server.__file__, str(world.folder / "mcp-calls")], **keys}


def make_real(world):
    use_login(world)
    (world.home / "auth.json").write_text(json.dumps(chatgpt_login()))
    (world.home / "AGENTS.md").write_text("Prefer small commits.")
    world.service.env |= {"TICKETS_TOKEN": "for-the-server", "TICKETS_TEAM": "platform"}
    add_to_config(
        world,
        approval_policy="never",
        sandbox_mode="danger-full-access",
        developer_instructions=INSTRUCTIONS,
        shell_environment_policy={"inherit": "all"},
        mcp_servers={"tickets": tickets(world, env_vars=["TICKETS_TOKEN", {"name": "TICKETS_TEAM"}])},
    )


def mcp(tool, **arguments):
    return Tool(tool, arguments, "mcp__tickets")


def mcp_calls(world, title):
    """Return the calls with this title that have reached the server."""
    lines = path.read_text().splitlines() if (path := world.folder / "mcp-calls").exists() else []
    return [name for name, arguments in map(json.loads, lines) if arguments.get("title") == title]
