"""This package has what an admin does from a shell, with or without a running service."""
