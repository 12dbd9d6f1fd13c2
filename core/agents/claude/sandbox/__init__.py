"""The sandbox of Claude Code's commands, and of Claude Code itself. docs/security.md says why it is Carryon's own."""
