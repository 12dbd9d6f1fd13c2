"""An admin who does in Lark what a piece of advice says, and nothing that it does not say."""

import re


def follow(advice, lark):
    for scope in re.findall(r"im:[\w.:]*\w", advice):
        lark.console.add_scope(scope)
    actions = {
        "add the Bot feature": lark.console.add_bot_feature,
        "widen the app's availability": lark.console.widen_availability,
        "external sharing": lark.console.allow_external_chats,
        "let the bot post": lark.muted_chats.clear,
        "enable the app": lambda: setattr(lark, "enabled", True),
        "publish a version": lark.console.publish,
    }
    for words, action in actions.items():
        if words in advice:
            action()
