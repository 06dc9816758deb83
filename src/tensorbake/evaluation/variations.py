"""The usual ways in which two people's preprocessing of one model differs, one at a time."""

import contextlib
from collections.abc import Iterator
from typing import Any

from tensorbake.config.model import Steps
from tensorbake.errors import UserError
from tensorbake.recipes.checking import PROBE_SIZES
from tensorbake.recipes.recipe import compile_recipe

Variations = Iterator[tuple[str, Steps]]
FILTERS = (
    *("pillow-bilinear", "pillow-bicubic", "pillow-nearest"),
    *("opencv-linear", "opencv-cubic", "opencv-area"),
)
CROP_SHARES = (0.875, 0.95, 1.0)  # of the short side
# Mean and std for RGB pixels from 0 to 255.
NORMALISATIONS = {
    "ImageNet's mean and std": ((123.675, 116.28, 103.53), (58.395, 57.12, 57.375)),
    "CLIP's mean and std": ((122.771, 116.746, 104.094), (68.501, 66.632, 70.323)),
    "ImageNet's mean alone": ((123.675, 116.28, 103.53), (1, 1, 1)),
    "0 to 1": ((0, 0, 0), (255, 255, 255)),
    "-1 to 1": ((127.5, 127.5, 127.5), (127.5, 127.5, 127.5)),
    "0 to 255": ((0, 0, 0), (1, 1, 1)),
}
OTHER = {"pillow": "opencv", "opencv": "pillow", "ignore": "apply", "apply": "ignore"}
OTHER |= {"rgb": "bgr", "bgr": "rgb"}


def variations(steps: Steps, may_move: bool, may_turn: bool) -> dict[str, Steps]:
    """The recipe's variations, by a name that says what changed. All keep the tensor's shape.

    `may_move` allows variations that change the geometry, and `may_turn` another EXIF rule.
    """
    recipe = compile_recipe(steps)
    steps, found = recipe.steps, {}
    sources = [_filters(steps), _decoders(steps, may_turn), _channels(steps), _values(steps)]
    seen = {repr(steps)}
    for name, changed in (
        one for own in (*sources, _crops(steps) if may_move else ()) for one in own
    ):
        with contextlib.suppress(UserError):  # Not every recipe can take each change.
            other = compile_recipe(changed)
            shapes = [own.foresee(PROBE_SIZES[0]) for own in (recipe, other)]
            if repr(other.steps) not in seen and shapes[0] == shapes[1]:
                seen.add(repr(other.steps))
                found[name] = other.steps
    return found


def _keys(steps: Steps, name: str) -> dict[str, Any]:
    return next((step[name] for step in steps if name in step), {})


def _with(steps: Steps, name: str, **keys: Any) -> Steps:
    return [{name: step[name] | keys} if name in step else step for step in steps]


def _filters(steps: Steps) -> Variations:
    for name in FILTERS:
        changed = []
        for ((step, keys),) in (own.items() for own in steps):
            if "filter" in keys:
                gone = {"passes": not name.startswith("pillow"), "by_factor": "opencv" not in name}
                gone["enlarge"] = keys.get("enlarge") is not False
                keys = {key: value for key, value in keys.items() if not gone.get(key)}
                keys["filter"] = name
            changed.append({step: keys})
        yield f"filter: {name}", changed


def _decoders(steps: Steps, may_turn: bool) -> Variations:
    for key in ("library", "exif") if may_turn else ("library",):
        if other := OTHER.get(_keys(steps, "decode").get(key, "")):
            yield f"{key}: {other}", _with(steps, "decode", **{key: other})


def _channels(steps: Steps) -> Variations:
    if other := OTHER.get(_keys(steps, "decode").get("color", "")):
        yield f"color: {other}", (swapped := _with(steps, "decode", color=other))
        keys = _keys(steps, "normalize").items()
        turned = {key: value[::-1] for key, value in keys if isinstance(value, list | tuple)}
        yield f"color: {other}, with mean and std reversed", _with(swapped, "normalize", **turned)


def _values(steps: Steps) -> Variations:
    tensor, color = _keys(steps, "tensor"), _keys(steps, "decode").get("color")
    if "float" not in tensor.get("dtype", "") and "scale" not in tensor:
        return
    places = [at for at, step in enumerate(steps) if "normalize" in step or "rescale" in step]
    kept = [step for at, step in enumerate(steps) if at not in places]
    at, own = [*places, len(steps) - 1][0], compile_recipe(steps).normalization or ((0,), (1,))
    for name, pair in NORMALISATIONS.items():
        mean, std = (values[:: -1 if color == "bgr" else 1] for values in pair)
        if color == "gray":
            mean, std = (sum(mean) / 3,), (sum(std) / 3,)
        pairs = (
            one for both in zip((mean, std), own, strict=True) for one in zip(*both, strict=False)
        )
        if any(abs(new - old) > 0.01 for new, old in pairs):
            step = {"normalize": {"like": "mmcv", "mean": list(mean), "std": list(std)}}
            yield f"values: {name}", [*kept[:at], step, *kept[at:]]


def _crops(steps: Steps) -> Variations:
    """Replace the steps that lead to a fixed size by a centre crop, a stretch or a letterbox."""
    names = [next(iter(step)) for step in steps]
    places = [at for at, name in enumerate(names) if name in ("crop", "pad") or "resize" in name]
    recipe, resizes = compile_recipe(steps), [steps[at][names[at]] for at in places]
    specs = {recipe.foresee(size) for size in PROBE_SIZES[:2]}
    filters = [keys["filter"] for keys in resizes if "filter" in keys]
    if len(specs) > 1 or not (spec := specs.pop()) or not filters or recipe.makes_tiles:
        return
    sides = dict(zip(str(recipe.layout), spec.shape, strict=True))
    size, common = {"height": sides["h"], "width": sides["w"]}, {"filter": filters[0]}
    fit = {"resize": {"fit": size, "rounding": "half-even", **common}}
    found = {
        "size: stretched": [{"resize": {"exact": size, **common}}],
        "size: letterbox": [fit, {"pad": {**size, "align": "center", "value": 114}}],
    }
    if "pad" in names:
        found["size: padded below and right"] = [fit, {"pad": {**size, "align": "top-left"}}]
    for share in CROP_SHARES if sides["h"] == sides["w"] and "pad" not in names else ():
        found[f"size: short side {int(sides['h'] / share)}, then crop"] = [
            {"resize": {"short_side": int(sides["h"] / share), "rounding": "floor", **common}},
            {"crop": {**size, "rounding": "half-even"}},
        ]
    kept = [step for at, step in enumerate(steps) if at not in places]
    for name, own in found.items():
        yield name, [kept[0], *own, *kept[1:]]
