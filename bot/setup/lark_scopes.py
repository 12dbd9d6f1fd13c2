"""The Lark app needs these scopes, events and callbacks. A test checks docs/lark.md against them."""

MESSAGE_SCOPE = "im:message"
GROUP_SCOPE = "im:message.group_msg"
FILE_SCOPE = "im:resource"
SCOPES = (MESSAGE_SCOPE, "im:message.p2p_msg:readonly", "im:message.group_at_msg:readonly", GROUP_SCOPE, FILE_SCOPE)
EVENTS = ("im.message.receive_v1", "im.message.recalled_v1")
CALLBACKS = ("card.action.trigger",)
