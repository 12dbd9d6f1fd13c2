"""The adapter for Codex's app-server. Only `core.agents.registry` imports it."""
