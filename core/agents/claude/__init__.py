"""The adapter for Claude Code. Its runtime is the relay in `relay/`, and its sandbox is in `sandbox/`."""
