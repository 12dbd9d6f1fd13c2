"""The Codex app-server: its process, its protocol, its sandbox and our witness of its tool calls."""
