"""The relay is Claude Code's runtime: one detached process that outlives Carryon, and serves it on a Unix socket.

It starts one Claude Code for each thread that has a turn, inside the project's sandbox. Claude Code must ask it before
each tool call, and has no shell of its own: the relay runs each command. So the relay sees every effect from its start
to its end, has the witness record it, and keeps the thread's journal.
"""
