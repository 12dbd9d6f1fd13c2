"""Transactions take and return these values, as well as the rows themselves."""

# ruff: noqa: F403

from storage.values.evidence import *
from storage.values.requests import *
from storage.values.turns import *
