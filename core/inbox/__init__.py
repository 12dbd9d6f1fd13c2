"""This package takes in what people do in a chat, in order and once."""
