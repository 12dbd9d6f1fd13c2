"""Connections, transactions and commits, on SQLite and PostgreSQL."""
