"""A run is a request that nobody typed. A trigger, a schedule or a script orders it, and Carryon posts its source."""
