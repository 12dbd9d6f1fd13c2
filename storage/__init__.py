"""States, tables, migrations, and every transaction as a named function."""
