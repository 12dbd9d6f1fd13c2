"""What the tests stand on: a fake agent, a clock that skips waits, and a service in the test's own process."""
