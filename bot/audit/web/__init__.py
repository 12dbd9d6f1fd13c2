"""This package serves the audit as a read-only page."""
