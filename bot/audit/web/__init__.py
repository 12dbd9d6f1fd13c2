"""The audit as a read-only page."""
