"""Checking the records against each other, and the other tables against the records. Nothing here writes.

Whoever has changed the database may have left anything in any column, so values are read raw, and never trusted.
"""
