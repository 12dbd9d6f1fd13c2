"""Sessions, turns, the readback and the planner. Nothing here knows of Lark."""
