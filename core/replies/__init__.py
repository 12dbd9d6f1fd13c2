"""What a chat is told: notices, and the reply parts that are made from them."""
