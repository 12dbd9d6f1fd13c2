"""This package holds the demo, and the simulated Lark and model that it shares with the tests."""
