"""All that faces people: the command line, Lark, chat commands, replies, the audit and the demo."""
