"""Running one turn of the agent: preparing it, sending it once, following it, and storing its end."""
