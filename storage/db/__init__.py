"""This package manages connections, transactions and commits, on SQLite and PostgreSQL."""
