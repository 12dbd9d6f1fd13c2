"""The interface between Carryon and a coding agent, and one adapter for each agent."""
