"""Waiting out a limit or an outage of the model's provider, so that no request fails because of it."""
