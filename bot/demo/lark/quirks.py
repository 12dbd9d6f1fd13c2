"""Each quirk is a behaviour of Lark that is undocumented or disputed. A bot should work with either setting."""

from dataclasses import dataclass


@dataclass(slots=True)
class Quirks:
    """Each default is the more likely behaviour."""

    # These affect the content that the bot sends.
    content_v2: bool = True  # A post's md nodes also come back unexpanded.
    tables_rewritten_in_v2: bool = False  # Alignment rows are rewritten in content_v2 too.
    split_text_runs: bool = False  # Text nodes come back in pieces, and bare URLs as links.
    edge_whitespace_trimmed: bool = False
    mentions_in_code: bool = False  # <at> works inside code spans and code blocks.
    mentions_in_text_nodes: bool = False  # <at> works inside a post's text nodes.
    everyone_listed: bool = False  # @_all has an entry in `mentions`.
    screens_addresses: bool = False  # The tenant refuses messages that contain an e-mail address.
    foreign_images_refused: bool = True  # An md image whose target is not an image key fails the send.

    # These affect sending and reading.
    forwarded_files_readable: bool = False  # A bundle's files can be downloaded under the bundle's id.
    sends_per_second: int | None = 5  # This applies to each chat, and each card being updated. None means no limit.
    thread_parent_is_root: bool = True  # If false, parent_id names the message that was answered.
    invisible_reads: int = 0  # The bot's new message is unknown to this many GETs.
    enriches_messages: bool = False  # `updated` is set although the body is unchanged.
    own_replies_need_group_scope: bool = True
    recalled_get_is_error: bool = False  # GET returns error 230110, rather than an item marked deleted.

    # These affect events.
    event_body_equals_get: bool = True  # If false, the same JSON is spaced and escaped differently.
    retries_signed_afresh: bool = True
    recalled_events_are_empty: bool = False  # A message redelivered after its recall has no content.
    clicks_in_card_frames: bool = False  # If false, clicks come as event frames on the long connection.
    edit_events: bool = False  # An edit delivers im.message.updated_v1.

    # These affect how the API shows what others have sent.
    bundles_refuse_card_json: bool = True  # Asking for a bundle's cards as they were sent gives error 2200.
    bots_mentioned_by_app_id: bool = False  # The API names a mentioned bot by its app id. Events never do.

    # These affect cards.
    card_mentions_renumbered: bool = False  # A card's <at id> comes back with an internal id.
    click_response_seconds: float = 0  # A click's response takes this long to reach Lark.
