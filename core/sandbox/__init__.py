"""What an agent's commands may read and write, and how Carryon handles what they have written."""
