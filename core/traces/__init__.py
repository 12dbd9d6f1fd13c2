"""A call's trace says which files changed while it ran, and whether it could reach outside. See docs/holds.md."""
