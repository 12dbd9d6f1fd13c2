"""The features of Codex that may be on. All others are switched off, whatever the user's config or login says.

The names come from the running Codex, so a feature that a later version adds stays off until it is listed here.
"""

from typing import Any

from core.agents.codex.rpc import Caller, pages

REQUIRED = ("hooks", "default_mode_request_user_input", "request_permissions_tool")
ALLOWED = frozenset(
    {
        *REQUIRED,
        # The witness sees the calls of these tools.
        *("code_mode", "code_mode_host", "code_mode_interrupt", "code_mode_only", "image_generation", "shell_tool"),
        *("sleep_tool", "unified_exec", "unified_exec_tty", "view_image", "write_stdin_approval", "skill_search"),
        *("tool_call_mcp_elicitation", "web_search_cached", "web_search_request", "instant_interrupt"),
        # These change how the model is called.
        *("api_key_model_discovery", "compaction_image_budget", "content_item_kinds", "deferred_tool_world_state"),
        *("enable_request_compression", "fast_mode", "incremental_tools", "reasoning_effort_override"),
        *("mentions_v2", "suppress_model_change_announcements", "ultrafast_mode"),
        # These concern logins and the machine.
        *("mcp_oauth_refresh_coordination", "secret_auth_storage", "respect_system_proxy", "system_proxy_fallback"),
        "prevent_idle_sleep",
    }
)


async def switches(codex: Caller) -> dict[str, bool]:
    """Return the config keys that leave only the allowed features on."""
    # An old name in the user's config, such as `connectors` for `apps`, would win over the present one.
    configured = (await codex.call("config/read"))["config"].get("features") or {}
    known = {feature["name"]: feature["stage"] for feature in await _listed(codex)}
    names = {*configured, *known} - {name for name, stage in known.items() if stage == "removed"} - ALLOWED
    off = {f"features.{name}": False for name in sorted(names)}
    # The last key takes the sub-agent tools from the models that have them whatever the features say.
    return off | {f"features.{name}": True for name in REQUIRED} | {"agents.enabled": False}


async def switched_on(codex: Caller, thread_id: str | None = None) -> list[str]:
    """An administrator's Codex settings can force a feature on or off, whatever Carryon has asked for."""
    listed = await _listed(codex, threadId=thread_id)
    return [it["name"] for it in listed if it["enabled"] and it["stage"] != "removed"]


async def _listed(codex: Caller, **params: object) -> list[Any]:
    return [feature async for feature in pages(codex, "experimentalFeature/list", 1000, 1000, **params)]
