"""Proving that a turn's effects have settled: `reader` gathers the inventory, and `judge` rules on it."""
