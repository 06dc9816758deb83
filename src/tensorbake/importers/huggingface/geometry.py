"""A processor's resize, crop and padding as steps. Raises NoExactRecipe if none are equal."""

from collections.abc import Callable
from typing import Any

from tensorbake.importers.configs import NoExactRecipe
from tensorbake.importers.huggingface.settings import ProcessorSettings, Sizes, height_and_width

Steps = list[dict[str, Any]]
PILLOW_FILTERS = {0: "nearest", 1: "lanczos", 2: "bilinear", 3: "bicubic", 4: "box", 5: "hamming"}


def resize(rule: str, settings: ProcessorSettings, backend: str) -> Steps:
    kernel = PILLOW_FILTERS.get(settings.resample)
    if kernel is None or (backend != "pil" and kernel not in ("bilinear", "bicubic")):
        raise NoExactRecipe(
            f"no filter equals `resample: {settings.resample}` on the {backend} backend"
        )
    steps = RESIZES[rule](_sizes(settings), settings)
    [keys] = steps[0].values()
    keys["filter"] = f"pillow-{kernel}" if backend == "pil" else f"torch-{kernel}"
    return steps


def center_crop(settings: ProcessorSettings, before: Steps, backend: str) -> Steps:
    size = height_and_width(settings.crop_size)
    last = before[-1] if before else {}
    keys = last.get("crop") or last.get("resize") or last.get("resize_short") or {}
    least = keys.get("exact") or keys
    short = keys.get("short_side") or keys.get("side", 0)
    crop = {"crop": {**size, "rounding": "floor"}}
    if all(least.get(side, short) >= size[side] for side in size):
        return [crop]
    rounding = "ceil" if backend == "pil" else "floor"
    return [{"pad": {**size, "at_least": True, "align": "center", "rounding": rounding}}, crop]


def square_first(settings: ProcessorSettings) -> Steps:
    return [{"pad": {"square": True, "align": "center", "value": _mean_color(settings)}}]


def crop_first(settings: ProcessorSettings) -> Steps:
    """Perceiver's crop, which keeps `size` / `crop_size` of the short side."""
    size, whole = height_and_width(_sizes(settings)), height_and_width(settings.crop_size)
    shares = {size[side] / whole[side] for side in size}
    if len(shares) > 1 or max(shares) > 1:
        raise NoExactRecipe("its crop is not a square inside the image")
    return [{"crop": {"fraction": shares.pop(), "rounding": "floor"}}]


def pad_pixels(stages: list[str], settings: ProcessorSettings) -> Steps:
    """The padding that comes before normalising."""
    size = _sizes(settings)
    if settings.do_pad and "pad-to-square" in stages and settings.do_resize:
        value = _mean_color(settings)
        return [{"pad": {**height_and_width(size), "align": "center", "value": value}}]
    if settings.do_pad and "pad-to-edges" in stages and settings.do_resize:
        if not size.shortest_edge or size.shortest_edge != size.longest_edge:
            raise NoExactRecipe("it pads only the sides that are too short")
        return [{"pad": {**height_and_width(size.shortest_edge), "align": "top-left"}}]
    if settings.do_pad and {"pad-to-square", "pad-to-edges"}.intersection(stages):
        raise NoExactRecipe("it pads images of any size")
    return []


def pad_values(stages: list[str], settings: ProcessorSettings) -> Steps:
    """The padding that comes after normalising."""
    if settings.do_pad and settings.size_divisor and "pad-to-multiple" in stages:
        return [{"pad": {"multiple": settings.size_divisor, "align": "center"}}]
    if settings.do_pad and "mirror-past-multiple" in stages:
        if not settings.size_divisor:
            raise NoExactRecipe("it has no `size_divisor` to pad to")
        keys = {"multiple": settings.size_divisor, "margins": {"bottom": 1, "right": 1}}
        return [{"pad": {**keys, "align": "top-left", "mode": "symmetric"}}]
    if settings.pad_size and ("always-pad" in stages or (settings.do_pad and "pad" in stages)):
        return [{"pad": {**height_and_width(settings.pad_size), "align": "top-left"}}]
    return []


def _mean_color(settings: ProcessorSettings) -> list[int]:
    mean = settings.image_mean
    if not isinstance(mean, tuple) or not all(0 <= value <= 1 for value in mean):
        raise NoExactRecipe("its mean is no colour to pad with")
    return [int(level * 255) for level in mean]


def _sizes(settings: ProcessorSettings) -> Sizes:
    size = settings.size
    if isinstance(size, int) and not settings.default_to_square:
        return Sizes(shortest_edge=size)
    return size if isinstance(size, Sizes) else Sizes(**height_and_width(size))


def _by_short_side(side: int | None) -> Steps:
    if not side:
        raise NoExactRecipe("its `size` has no `shortest_edge`")
    return [{"resize": {"short_side": side, "rounding": "floor"}}]


def _plain(size: Sizes, settings: ProcessorSettings) -> Steps:
    if size.shortest_edge and size.longest_edge:
        keys = {"short_side": size.shortest_edge, "max_long_side": size.longest_edge}
        return [{"resize_detr": keys}]
    if size.shortest_edge:
        return _by_short_side(size.shortest_edge)
    if size.max_height and size.max_width:
        box = {"height": size.max_height, "width": size.max_width}
        return [{"resize": {"fit": box, "rounding": "floor"}}]
    return [{"resize": {"exact": height_and_width(size)}}]


def _detr(size: Sizes, settings: ProcessorSettings) -> Steps:
    """DETR's resize. `max_size` applies only if `size` is a single number."""
    if isinstance(settings.size, int):
        size = Sizes(shortest_edge=settings.size, longest_edge=settings.max_size or 1333)
    return _plain(size, settings)


def _yolos(size: Sizes, settings: ProcessorSettings) -> Steps:
    steps = _detr(size, settings)
    steps[0].get("resize_detr", {}).update(multiple=16, like="yolos")
    return steps


def _maskformer(size: Sizes, settings: ProcessorSettings) -> Steps:
    return _stretched(_detr(size, settings), settings.size_divisor)


def _textnet(size: Sizes, settings: ProcessorSettings) -> Steps:
    return _stretched(_by_short_side(size.shortest_edge), settings.size_divisor)


def _stretched(steps: Steps, multiple: int | None) -> Steps:
    """`steps`, changed so that their resize rounds each side up to `multiple`."""
    [(name, keys)] = steps[0].items()
    if multiple and "exact" in keys:
        keys["exact"] = {
            side: length + -length % multiple for side, length in keys["exact"].items()
        }
    elif multiple:
        keys |= {"multiple": multiple} | ({"multiple_rounding": "ceil"} if name == "resize" else {})
    return steps


def _convnext(size: Sizes, settings: ProcessorSettings) -> Steps:
    side = size.shortest_edge
    if not side:
        return _plain(size, settings)
    if side >= 384:
        return [{"resize": {"exact": height_and_width(side)}}]
    crop = {"crop": {**height_and_width(side), "rounding": "floor"}}
    return [*_by_short_side(int(side / (settings.crop_pct or 0.875))), crop]


def _levit(size: Sizes, settings: ProcessorSettings) -> Steps:
    if size.shortest_edge:
        return _by_short_side(int(256 / 224 * size.shortest_edge))
    return [{"resize": {"exact": height_and_width(size)}}]


def _poolformer(size: Sizes, settings: ProcessorSettings) -> Steps:
    if not settings.crop_pct:
        return _plain(size, settings)
    sides = height_and_width(size.shortest_edge or size)
    outer = {side: int(length / settings.crop_pct) for side, length in sides.items()}
    is_square = sides["height"] == sides["width"]
    return _by_short_side(outer["height"]) if is_square else [{"resize": {"exact": outer}}]


def _dpt(size: Sizes, settings: ProcessorSettings) -> Steps:
    sides, multiple = height_and_width(size), settings.ensure_multiple_of
    if settings.keep_aspect_ratio:
        return [{"resize_dpt": {**sides, "multiple": multiple}}]
    if any(2 * (length % multiple) == multiple for length in sides.values()):
        raise NoExactRecipe("a side lies half-way between two multiples, where float errors decide")
    exact = {side: round(length / multiple) * multiple for side, length in sides.items()}
    return [{"resize": {"exact": exact}}]


def _glpn(size: Sizes, settings: ProcessorSettings) -> Steps:
    multiple = {"multiple": settings.size_divisor or 1, "multiple_rounding": "floor"}
    return [{"resize": {"scale": 1, "rounding": "floor", **multiple}}]


def _janus(size: Sizes, settings: ProcessorSettings) -> Steps:
    box = height_and_width(size)
    if box["height"] != box["width"] or settings.min_size > box["height"]:
        raise NoExactRecipe("its `size` is not a square larger than its `min_size`")
    return [{"resize": {"fit": box, "rounding": "half-even", "min_side": settings.min_size}}]


def _paddle(size: Sizes, settings: ProcessorSettings) -> Steps:
    if not settings.resize_short:
        return _plain(size, settings)
    return [
        {"resize_short": {"side": settings.resize_short, "multiple": settings.size_divisor or 1}}
    ]


def _sam(size: Sizes, settings: ProcessorSettings) -> Steps:
    if not size.longest_edge:
        raise NoExactRecipe("its `size` has no `longest_edge`")
    return [{"resize": {"fit": height_and_width(size.longest_edge), "rounding": "half-up"}}]


def _vilt(size: Sizes, settings: ProcessorSettings) -> Steps:
    if not (short := size.shortest_edge):
        raise NoExactRecipe("its `size` has no `shortest_edge`")
    sides = {"short_side": short, "max_long_side": int(1333 / 800 * short)}
    return [{"resize_detr": {**sides, "multiple": settings.size_divisor or None, "like": "vilt"}}]


RESIZES: dict[str, Callable[[Sizes, ProcessorSettings], Steps]] = {
    "plain": _plain,
    "convnext": _convnext,
    "detr": _detr,
    "dpt": _dpt,
    "glpn": _glpn,
    "janus": _janus,
    "levit": _levit,
    "maskformer": _maskformer,
    "paddle": _paddle,
    "poolformer": _poolformer,
    "sam": _sam,
    "textnet": _textnet,
    "vilt": _vilt,
    "yolos": _yolos,
}
