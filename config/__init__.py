"""This package defines the settings, and reads them from a file that may change."""
