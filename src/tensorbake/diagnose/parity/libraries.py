"""A recipe's steps as calls of the real libraries. Nothing here uses our own arithmetic."""

import io
import math
from collections.abc import Callable
from typing import Any

Keys = dict[str, Any]
Call = Callable[[Any], Any]

ROUNDINGS: dict[str, Callable[[float], int]] = {
    "floor": math.floor,
    "ceil": math.ceil,
    "half-even": round,
    "half-up": lambda value: int(value + 0.5),
}
MMCV_FILTERS = {"linear": "bilinear", "cubic": "bicubic"}


class NoEquivalent(Exception):
    pass


def library_for(steps: list[Keys]) -> str:
    """The library that can reproduce `steps`. Raises NoEquivalent if there is none.

    This imports neither torch nor mmcv, so that planning can call it.
    """
    if "decode" not in steps[0]:
        raise NoEquivalent("its own function reads the files")
    library = "torchvision" if steps[0]["decode"]["library"] == "pillow" else "mmcv"
    calls(library, steps)
    return library


def calls(library: str, steps: list[Keys]) -> list[Call]:
    translate = _torchvision_call if library == "torchvision" else _mmcv_call
    found = []
    for step in steps:
        ((name, keys),) = step.items()
        call = _tensor_call(keys) if name == "tensor" else translate(name, keys)
        if call is None:
            raise NoEquivalent(f"{library} has no equivalent of its `{name}` step")
        found.append(call)
    return found


def _torchvision_call(name: str, keys: Keys) -> Call | None:
    def transform(kind: str, *arguments: Any) -> Call:
        def call(image: Any) -> Any:
            from torchvision import transforms

            return getattr(transforms, kind)(*arguments)(image)

        return call

    if name == "decode" and keys == {"library": "pillow", "exif": "ignore", "color": "rgb"}:
        return _open_with_pillow
    if name == "resize" and keys["filter"].startswith("pillow-"):
        from PIL.Image import Resampling

        how = int(Resampling[keys["filter"].removeprefix("pillow-").upper()])
        known = "filter", "passes"
        if _only(keys, "short_side", "rounding", *known) and keys["rounding"] == "floor":
            return lambda image: _torchvision_resize(image, keys["short_side"], how, keys)
        if _only(keys, "exact", *known):
            size = keys["exact"]["height"], keys["exact"]["width"]
            return lambda image: _torchvision_resize(image, size, how, keys)
    if name == "crop" and _only(keys, "height", "width", "rounding"):
        size = (keys["height"], keys["width"])
        return transform("CenterCrop", size) if keys["rounding"] == "half-even" else None
    if name == "normalize" and keys["like"] == "torchvision" and "precision" not in keys:
        floats, scale = transform("ToTensor"), transform("Normalize", keys["mean"], keys["std"])
        return lambda image: scale(floats(image)).permute(1, 2, 0).numpy()
    return None


def _torchvision_resize(image: Any, size: Any, how: int, keys: Keys) -> Any:
    """Resize with torchvision, in the order of passes that `keys` asks for.

    If the installed Pillow uses the other order, each pass gets a separate call.
    """
    import PIL
    from torchvision.transforms import Resize

    result = Resize(size, how)(image)
    is_13 = int(PIL.__version__.partition(".")[0]) >= 13
    wants_13 = keys.get("passes") == "pillow-13"
    if is_13 == wants_13:
        return result
    height_first = wants_13 and image.height - result.height > max(
        0, 2 * (image.width - result.width)
    )
    first = (result.height, image.width) if height_first else (image.height, result.width)
    in_two_calls = Resize((result.height, result.width), how)(Resize(first, how)(image))
    if is_13 and in_two_calls.tobytes() != result.tobytes():
        raise ValueError(
            f"Pillow {PIL.__version__} resizes this image's height first. For its bytes, "
            "add `passes: pillow-13` to `resize`."
        )
    return in_two_calls


def _open_with_pillow(data: bytes) -> Any:
    from PIL import Image

    return Image.open(io.BytesIO(data)).convert("RGB")


def _mmcv_call(name: str, keys: Keys) -> Call | None:
    if name == "decode" and keys["color"] in ("rgb", "bgr"):
        flag = "color" if keys["exif"] == "apply" else "color_ignore_orientation"
        order = 1 if keys["color"] == "bgr" else -1
        return lambda data: _mmcv().imfrombytes(data, flag)[..., ::order].copy()
    if name == "resize" and keys["filter"].startswith("opencv-"):
        known = _only(keys, "short_side", "fit", "exact", "filter", "rounding")
        return (lambda image: _mmcv_resize(image, keys)) if known else None
    if name == "crop" and _only(keys, "height", "width", "rounding"):
        return lambda image: _mmcv_crop(image, keys)
    if name == "pad" and _only(keys, "height", "width", "multiple", "align", "value"):
        known = keys["align"] in ("center", "top-left")
        return (lambda image: _mmcv_pad(image, keys)) if known else None
    if name == "normalize" and keys["like"] in ("mmcv", "torchvision"):
        return lambda image: _mmcv_normalize(image, keys)
    return None


def _mmcv() -> Any:
    import mmcv

    return mmcv


def _mmcv_resize(image: Any, keys: Keys) -> Any:
    kind = keys["filter"].removeprefix("opencv-")
    how, (height, width) = MMCV_FILTERS.get(kind, kind), image.shape[:2]
    box = keys.get("fit", {})
    if "long" in box and keys["rounding"] == "half-up":
        return _mmcv().imrescale(image, (box["long"], box["short"]), interpolation=how)
    if "exact" in keys:
        sides = [keys["exact"]["width"], keys["exact"]["height"]]
    elif "short_side" in keys:
        sides = [keys["short_side"] * side / min(height, width) for side in (width, height)]
    else:
        if "long" in box:
            scale = min(box["long"] / max(height, width), box["short"] / min(height, width))
        else:
            scale = min(box["height"] / height, box["width"] / width)
        sides = [width * scale, height * scale]
    size = tuple(max(1, ROUNDINGS[keys.get("rounding", "floor")](side)) for side in sides)
    return _mmcv().imresize(image, size, interpolation=how)


def _mmcv_crop(image: Any, keys: Keys) -> Any:
    import numpy as np

    top = ROUNDINGS[keys["rounding"]]((image.shape[0] - keys["height"]) / 2)
    left = ROUNDINGS[keys["rounding"]]((image.shape[1] - keys["width"]) / 2)
    corners = [left, top, left + keys["width"] - 1, top + keys["height"] - 1]
    return _mmcv().imcrop(image, np.array(corners))


def _mmcv_pad(image: Any, keys: Keys) -> Any:
    if "multiple" in keys:
        rows, columns = (-side % keys["multiple"] for side in image.shape[:2])
    else:
        height, width = image.shape[:2]
        rows, columns = keys.get("height", height) - height, keys.get("width", width) - width
    top, left = (rows // 2, columns // 2) if keys["align"] == "center" else (0, 0)
    value = tuple(keys["value"]) if isinstance(keys["value"], list) else (keys["value"],) * 3
    return _mmcv().impad(image, padding=(left, top, columns - left, rows - top), pad_val=value)


def _mmcv_normalize(image: Any, keys: Keys) -> Any:
    import numpy as np

    if keys["like"] == "mmcv":
        mean, std = (
            np.array(keys[name], keys.get("precision", "float32")) for name in ("mean", "std")
        )
        return _mmcv().imnormalize(image, mean, std, to_rgb=False)
    from mmocr.datasets.pipelines import NormalizeOCR, ToTensorOCR

    results = NormalizeOCR(keys["mean"], keys["std"])(ToTensorOCR()({"img": image}))
    return results["img"].permute(1, 2, 0).numpy()


def _tensor_call(keys: Keys) -> Call | None:
    def call(image: Any) -> Any:
        import numpy as np

        array = np.asarray(image).astype(keys["dtype"])
        return array.transpose(2, 0, 1) if keys["layout"] == "chw" else array

    is_numpys = keys["dtype"] != "bfloat16" and keys["layout"] != "hw"
    return call if is_numpys and _only(keys, "layout", "dtype") else None


def _only(keys: Keys, *known: str) -> bool:
    return set(keys) <= set(known)
