"""This package stores notices for a chat, and the reply parts that are made from them."""
