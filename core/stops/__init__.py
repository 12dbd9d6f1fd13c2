"""Stopping and pausing a request. Neither is confirmed until nothing of the request runs."""
