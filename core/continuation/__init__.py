"""The work that a turn leaves: gathering the evidence, and continuing or holding it as the planner decides."""
