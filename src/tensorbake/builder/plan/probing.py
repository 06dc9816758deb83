"""The sizes of a few of a target's images, from their headers."""

import contextlib

from tensorbake.builder.plan.resolve import Resolved
from tensorbake.errors import UserError
from tensorbake.imaging import Size
from tensorbake.sources import SampleReader
from tensorbake.support.limits import Limits

PROBED_IMAGES = 24


def probed_sizes(resolved: Resolved, limits: Limits) -> list[Size]:
    """None for demo data, which may not exist yet."""
    from tensorbake.imaging.headers import stored_size

    sizes = []
    with SampleReader(limits) as reader:
        for samples in () if resolved.is_demo else resolved.splits.values():
            for sample in samples[:: -(-len(samples) // PROBED_IMAGES)]:
                with contextlib.suppress(UserError):  # The jobs will report it.
                    sizes.append(stored_size(reader.read(sample)))
    return [size for size in sizes if size and size[0] * size[1] <= limits.max_pixels]
