"""Where Lark's behaviour is undocumented or disputed. A bot should survive either side of each."""

from dataclasses import dataclass


@dataclass(slots=True)
class Quirks:
    """The defaults are the likelier side."""

    # What becomes of the bot's content
    content_v2: bool = True  # a post's md nodes also come back unexpanded
    tables_rewritten_in_v2: bool = False  # alignment rows are rewritten there too
    split_text_runs: bool = False  # text nodes come back in pieces, and bare URLs as links
    edge_whitespace_trimmed: bool = False
    mentions_in_code: bool = False  # <at> works inside code spans and code blocks
    mentions_in_text_nodes: bool = False  # <at> works inside a post's text nodes
    everyone_listed: bool = False  # @_all has an entry in `mentions`
    screens_addresses: bool = False  # the tenant refuses messages that hold an e-mail address
    foreign_images_refused: bool = True  # an md image whose target is no image key fails the send

    # Sending and reading
    forwarded_files_readable: bool = False  # a bundle's files can be downloaded under the bundle's id
    sends_per_second: int | None = 5  # per chat, and per card being updated; None for no limit
    thread_parent_is_root: bool = True  # otherwise parent_id names the message that was answered
    invisible_reads: int = 0  # the bot's new message is unknown to this many GETs
    enriches_messages: bool = False  # `updated` is set although the body is unchanged
    own_replies_need_group_scope: bool = True
    recalled_get_is_error: bool = False  # 230110, rather than an item marked deleted

    # Events
    event_body_equals_get: bool = True  # otherwise the same JSON is spaced and escaped differently
    retries_signed_afresh: bool = True
    recalled_events_are_empty: bool = False  # a message redelivered after its recall has no content
    clicks_in_card_frames: bool = False  # on the long connection; otherwise they come as event frames
    edit_events: bool = False  # an edit delivers im.message.updated_v1
