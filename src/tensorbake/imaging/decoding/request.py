"""What a decoder is asked for, and the refusals that all of them share."""

from typing import NamedTuple

from tensorbake.errors import BadSample
from tensorbake.support.limits import Limits


class DecodeRequest(NamedTuple):
    library: str
    color: str
    apply_exif: bool
    limits: Limits
    warnings: list[str]  # Decoders append to it.

    def check_size(self, height: int, width: int) -> None:
        if height * width > self.limits.max_pixels:
            raise BadSample(
                f"too large: {height:,} by {width:,} pixels is over the limit of "
                f"{self.limits.max_pixels:,}. Raise `limits.max_pixels` to allow it."
            )


def truncated(data: bytes) -> BadSample:
    content = len(data.rstrip(b"\0"))
    if len(data) - content >= 64:
        return BadSample(f"truncated: only zeros follow the first {content:,} bytes")
    return BadSample(f"truncated: ends after {len(data):,} bytes")
