"""What an admin does from a shell, with or without a running service."""
