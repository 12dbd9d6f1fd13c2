"""A goal is a request that its owner has allowed to go on for several turns. See docs/holds.md."""
