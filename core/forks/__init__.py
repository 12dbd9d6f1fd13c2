"""Forks of a thread: /fork, and the cards of /plan and /review."""
