"""`carryon serve`: the parts wired together, and the service's HTTP listeners, logs, metrics and upkeep."""
