"""This package has every stored state, in the module of its feature.

The values are written to the database and printed by `carryon audit`, so they never change.
"""

# ruff: noqa: F403

from storage.states.inbox import *
from storage.states.replies import *
from storage.states.requests import *
from storage.states.runs import *
from storage.states.turns import *
from storage.states.work import *
