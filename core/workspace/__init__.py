"""The folder in which a session works: its git repository, its worktree and its changes."""
