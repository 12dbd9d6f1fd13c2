"""This package holds the states, tables, migrations and queries. The rules that use them are in `core`."""
