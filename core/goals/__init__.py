"""A goal is its owner's leave, given in advance, for a request to go on for several turns. See docs/goals.md."""
