"""This package handles the approvals and questions that a running turn waits on."""
