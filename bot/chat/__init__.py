"""This package reads each chat's inbox, runs its commands and sends its replies."""
