"""This package writes the audit records and their hash chain."""
