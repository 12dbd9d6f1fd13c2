"""This package reads the Markdown of an answer: its links, the model's private marks, and the images that it names."""
