"""The contract of `core.agents.base`. Every test runs on the fake agent, and in the slow tier on each real one."""
