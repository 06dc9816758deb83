"""Bounds on hostile or mistaken input, set well above what real datasets hold."""

from typing import Annotated

from msgspec import Meta, Struct

Positive = Annotated[int, Meta(ge=1, le=2**62)]


class Limits(Struct, frozen=True, forbid_unknown_fields=True):
    """The config's `limits`. A refusal names the key that raises its limit."""

    max_pixels: Positive = 128_000_000
    max_member_mb: Positive = 512
    max_text_mb: Positive = 1
    max_archive_depth: Positive = 2
    max_annotation_mb: Positive = 8192
    max_rows: Positive = 10_000_000
    max_inflation: Positive = 500


# Below this size, data may inflate by any factor.
HARMLESS_INFLATED_BYTES = 256 << 20
