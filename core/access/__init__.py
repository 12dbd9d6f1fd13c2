"""This package decides who is let in, and lets the admins change that from the chat."""
