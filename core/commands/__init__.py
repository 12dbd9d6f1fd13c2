"""What each chat command and button does. `bot.chat.commands` has the table that names them."""
