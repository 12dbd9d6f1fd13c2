"""Proof that the sandbox and the witness work on this machine. No turn runs without both."""

import json
from pathlib import Path

from core.agents.codex import features, hooks, profiles, proxy
from core.agents.codex.launch import FALLBACK_PROFILE
from core.agents.codex.rpc import Caller
from core.agents.errors import CheckFailed, Refused
from core.sandbox import confined


async def sandbox_confines(rpc: Caller, secret: Path) -> None:
    """Run a command in the sandbox, and see that it cannot read `secret`."""
    probe = confined.reading(secret)
    try:
        ran = await rpc.call("command/exec", command=probe, cwd="/", permissionProfile=FALLBACK_PROFILE)
    except Refused as error:
        ran = {"stdout": "", "stderr": str(error)}
    confined.check_reading(secret, ran["stdout"], ran["stderr"])


async def features_are_allowed(rpc: Caller, thread_id: str | None = None, with_proxy: bool = False) -> None:
    on = await features.switched_on(rpc, thread_id)
    if with_proxy and proxy.FEATURE not in on:
        raise CheckFailed(
            f"Codex keeps its feature {proxy.FEATURE} off, so it cannot limit commands to download_hosts.",
            "Ask whoever manages Codex here to allow it, or remove download_hosts.",
        )
    if names := [name for name in on if name not in features.ALLOWED and not (with_proxy and name == proxy.FEATURE)]:
        raise CheckFailed(
            f"Codex keeps features on that Carryon cannot confine or account for: {', '.join(names)}.",
            "Ask whoever manages Codex here to stop requiring them.",
        )


async def hooks_are_active(rpc: Caller, hook: str) -> None:
    """An administrator's Codex config can switch hooks off, and Codex would not say so."""
    listed = (await rpc.call("hooks/list", cwds=[profiles.START_FOLDER]))["data"][0]
    active = [
        found
        for found in listed["hooks"]
        # A runtime that an earlier release started has that release's hook, until it is idle and replaced.
        if (found.get("command") == hook or found["source"] == "sessionFlags")
        and found["enabled"]
        and found["trustStatus"] == "trusted"
    ]
    if len(active) != len(hooks.EVENTS):
        said = json.dumps(listed["errors"] + listed["warnings"], ensure_ascii=False)
        raise CheckFailed(
            f"The witness cannot start: Codex does not run Carryon's hooks (it said: {said}).",
            "Ask whoever manages Codex here to allow hooks that are not managed.",
        )
