"""Side files that inference runners ask for: label lists, input lists and AIPP settings."""

import os
import re
from collections.abc import Iterable, Sequence

from tensorbake.config.model import Aipp, Target
from tensorbake.errors import UserError
from tensorbake.formats import Create, Outcome
from tensorbake.recipes.pipeline import Pipeline
from tensorbake.sources.sample import file_name
from tensorbake.support.wording import some_of


def check_runner_files(target: Target, pipeline: Pipeline) -> None:
    if target.aipp and (pipeline.dtype, pipeline.layout) != ("uint8", "hwc"):
        raise ValueError("`aipp` needs a recipe that ends in `tensor: {layout: hwc, dtype: uint8}`")


def write_runner_files(
    target: Target, pipeline: Pipeline, outcome: Outcome, create: Create
) -> list[str]:
    """Returns a remark for each list that a runner may misread."""
    files: dict[str, Iterable[Sequence[object]]] = {}
    if "val_label" in target.lists:
        files["val_label.txt"] = ((file_name(e.sample), e.sample.label) for e in outcome.entries())
    if "info" in target.lists:
        sides = slice(1, 3) if pipeline.layout == "chw" else slice(0, 2)
        firsts = enumerate(entry for entry in outcome.entries() if entry.row == 0)
        files["inputs.info"] = (
            (index, outcome.locate(e.file), *reversed(e.shape[sides])) for index, e in firsts
        )
    if "paths" in target.lists:
        files["inputs.txt"] = ((outcome.locate(e.file),) for e in outcome.entries() if e.row == 0)
    remarks = [remark for name in files for remark in _write_list(name, files[name], create)]
    if target.aipp:
        shapes = {tuple(entry.shape) for entry in outcome.entries()}
        with create("aipp.config") as file:
            file.write(_aipp_settings(target.aipp, shapes).encode())
    return remarks


def _write_list(name: str, rows: Iterable[Sequence[object]], create: Create) -> list[str]:
    spaced = []
    with create(name) as file:
        for row in rows:
            fields = [str(field) for field in row]
            if broken := [field for field in fields if re.search(r"[\r\n]", field)]:
                raise UserError(f"{name} cannot hold the line break in {some_of(broken)}")
            spaced += [field for field in fields if re.search(r"\s", field)]
            file.write(os.fsencode(" ".join(fields) + "\n"))
    if not spaced:
        return []
    return [f"runners split {name} at spaces, and may misread {some_of(spaced)}"]


def _aipp_settings(aipp: Aipp, shapes: set[tuple[int, ...]]) -> str:
    height, width, channels = min(shapes)
    if len(shapes) > 1 or channels != 3:
        raise UserError("`aipp` needs three-channel tensors of one size")
    settings: dict[str, object] = {
        "aipp_mode": "static",
        "input_format": "RGB888_U8",
        "src_image_size_w": width,
        "src_image_size_h": height,
    }
    if crop := aipp.crop:
        if crop.height > height or crop.width > width:
            raise UserError(f"`aipp.crop` is larger than the tensors, which are {height} x {width}")
        settings |= {
            "crop": "true",
            "load_start_pos_h": (height - crop.height) // 2,
            "load_start_pos_w": (width - crop.width) // 2,
            "crop_size_w": crop.width,
            "crop_size_h": crop.height,
        }
    settings |= {f"min_chn_{i}": f"{255 * mean:.10g}" for i, mean in enumerate(aipp.mean)}
    settings |= {f"var_reci_chn_{i}": f"{1 / (255 * std):.10g}" for i, std in enumerate(aipp.std)}
    return "aipp_op {\n" + "".join(f"    {k}: {v}\n" for k, v in settings.items()) + "}\n"
