"""This package stops and pauses requests. Neither is confirmed until nothing of the request runs."""
