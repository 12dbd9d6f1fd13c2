"""Whether a running service's database takes writes."""
