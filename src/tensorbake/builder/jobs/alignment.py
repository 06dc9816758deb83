"""Check that a partner, such as a mask, lines up with its image."""

from typing import NamedTuple

from tensorbake.errors import BadSample
from tensorbake.imaging import Size, SourceImage, is_in_proportion
from tensorbake.imaging.decoding import orientation
from tensorbake.recipes.pipeline import Pipeline

UPRIGHT = 1
QUARTER_TURNS = range(5, 9)  # EXIF's numbers for the turns that swap height and width


class Pose(NamedTuple):
    """The orientation of a file's pixels after decoding."""

    tag: int  # its EXIF orientation
    ignored: int  # the orientation that decoding did not apply, or UPRIGHT
    is_mask: bool


def pose_of(source: SourceImage, pipeline: Pipeline) -> Pose | None:
    """The source's pose, or None if a user's function reads the file instead of a decoder."""
    if not (step := pipeline.decoding):
        return None
    tag = orientation(source.data, step.library) if source.pixels is None else UPRIGHT
    return Pose(tag, tag if step.exif == "ignore" else UPRIGHT, step.color == "index")


def check_alignment(name: str, sizes: tuple[Size, Size], image: Pose, partner: Pose) -> str:
    """Return a warning, or "". Raises BadSample if a mask is certainly turned the wrong way."""
    size, other = sizes
    fits, fits_turned = is_in_proportion(size, other), is_in_proportion(size, other[::-1])
    has_quarter_turn = image.tag in QUARTER_TURNS or partner.tag in QUARTER_TURNS
    is_turned = has_quarter_turn and fits_turned and not fits
    if is_turned or (image.tag == partner.tag and image.ignored != partner.ignored):
        rule = "apply" if {image.ignored, partner.ignored} != {UPRIGHT} else "ignore"
        cause = (
            f"its `{name}` is turned against it, because of an EXIF orientation. "
            f"Set `exif: {rule}` in both recipes."
        )
        if partner.is_mask:
            raise BadSample(cause)
        return cause
    if not fits:
        return f"its `{name}` has another size, and other proportions"
    if partner.is_mask and size != other:
        return f"its `{name}` has another size, so they align only if both are resized alike"
    # If the sizes fit only unturned, the partner was drawn on the stored pixels: no warning is due.
    if image.ignored != partner.ignored and (fits_turned or not has_quarter_turn):
        return (
            f"it and its `{name}` differ in their EXIF orientations, which `exif: ignore` does not "
            "apply. If they match when both are shown upright, set `exif: apply`."
        )
    return ""
