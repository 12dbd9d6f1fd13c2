"""Carryon's own rules, tested on the whole service in this process, with a fake agent and a clock that skips waits."""
