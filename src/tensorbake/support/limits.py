"""Bounds on hostile or mistaken input, set well above what real datasets hold."""

from typing import Annotated

from msgspec import Meta, Struct

Positive = Annotated[int, Meta(ge=1, le=2**62)]


class Limits(Struct, frozen=True, forbid_unknown_fields=True):
    """The config's `limits`. A refusal names the key that raises its limit."""

    max_pixels: Positive = 128_000_000
    """The pixels of one image, checked from its header."""
    max_member_mb: Positive = 512
    """The size of one file or archive member."""
    max_text_mb: Positive = 1
    """The size of the text in one PNG, once it is unpacked."""
    max_archive_depth: Positive = 2
    """How deeply archives may lie within archives."""
    max_annotation_mb: Positive = 8192
    """The size of one table or annotation file."""
    max_rows: Positive = 10_000_000
    """The rows of one table, idx file or file of `arrays`."""
    max_inflation: Positive = 500
    """How many times larger a compressed file, array or row group may become, once it is past 256
    MB. This stops an endless stream."""


# Below this size, data may inflate by any factor.
HARMLESS_INFLATED_BYTES = 256 << 20
