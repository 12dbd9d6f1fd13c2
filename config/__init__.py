"""The settings: their schema, and reading them from a file that may change."""
