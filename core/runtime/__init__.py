"""The agent's process: starting it, attaching to it, witnessing its tool calls, and proving that it has ended."""
