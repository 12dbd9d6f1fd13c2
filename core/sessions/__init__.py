"""A session binds a chat or topic to a project and to one thread of the agent."""
