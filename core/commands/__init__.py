"""This package has the effect of each chat command and button. `bot.chat.commands` has the table that names them."""
