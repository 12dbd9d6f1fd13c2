"""Commands may use a repository, but must not plant a program that git would run outside the sandbox.

`protection` names what the sandbox keeps read-only. `tracking` makes the harmless changes that this would prevent.
`traps` finds what no fixed list can prevent, such as a new nested repository, and `guard` decides when to search.
"""
