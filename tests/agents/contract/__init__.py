"""What the core relies on in every agent. What only a real sandbox or a real log can show is in `tests/journeys`."""
