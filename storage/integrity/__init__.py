"""This package checks the records against each other, and the other tables against the records. It never writes.

Someone who changed the database may have left anything in any column, so values are read raw and never trusted.
"""
