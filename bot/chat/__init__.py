"""What a chat does with the bot: reading its inbox, its commands, and sending its replies."""
