"""A request from its admission to its completion."""
