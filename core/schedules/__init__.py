"""A schedule orders a run at each of its times. It comes from the config, or its owner has saved it in a chat."""
