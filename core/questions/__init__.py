"""The approvals and questions that a running turn waits on."""
