"""This package talks to Lark. It handles Lark's events, its API and the formats of its messages."""
