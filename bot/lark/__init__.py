"""Lark on the wire: its events, its API, and the shapes of its messages."""
