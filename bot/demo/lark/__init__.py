"""This package simulates Lark's HTTP protocol on loopback, for the demo and the tests.

It shares no code with the bot or with Lark's SDK, so that it can catch their mistakes.
"""

from .faults import Fault
from .message import Message
from .quirks import Quirks
from .simulator import LarkSimulator
from .webhook import Delivery

__all__ = ["Delivery", "Fault", "LarkSimulator", "Message", "Quirks"]
