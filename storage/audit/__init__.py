"""Writing the audit records and their hash chain."""
