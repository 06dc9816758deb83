"""Check a target against its `model` during planning, as far as shapes can be predicted.

`screen_samples` checks again, with the shapes that the images really have.
"""

import contextlib
from pathlib import Path

from tensorbake.builder.model import ModelInput
from tensorbake.builder.model.fitting import check_fit, pair_inputs
from tensorbake.builder.model.onnx_file import read_model
from tensorbake.builder.plan.probing import probed_sizes
from tensorbake.builder.plan.resolve import Resolved
from tensorbake.cache import index_folder
from tensorbake.config.model import Config
from tensorbake.errors import BadSample
from tensorbake.formats import npy
from tensorbake.imaging import Size, size_of
from tensorbake.recipes.checking import PROBE_SIZES
from tensorbake.recipes.pipeline import TensorSpec
from tensorbake.recipes.tensors import MAIN, Outputs, TensorSet


def check_model(config: Config, resolved: Resolved) -> dict[str, ModelInput]:
    """The model's inputs, by the tensors that feed them. Empty for a target without a model."""
    target, tensors, where = resolved.target, resolved.tensors, f"targets.{resolved.name}"
    if target.model is None:
        return {}
    inputs = read_model(Path(target.model).expanduser(), index_folder(config.cache_dir)).inputs
    paired = pair_inputs(inputs, target, where)
    variants = [foreseen(tensors, size) for size in PROBE_SIZES[:2]]
    if variants[0] != variants[1]:
        sizes = probed_sizes(resolved, config.limits)
        variants = [foreseen(tensors, size) for size in sizes]
    is_exact = config.on_error == "fail" and not tensors.main.makes_tiles
    count = sum(map(len, resolved.splits.values())) if is_exact else None
    check_fit(paired, target, tensors, variants, count, where)
    return paired


def rank_warnings(resolved: Resolved, paired: dict[str, ModelInput]) -> list[str]:
    """Warn if the `.npy` files' rank is not the model's, as a runner loads them unchanged."""
    output = resolved.format
    if not isinstance(output, npy.NpyFormat) or MAIN not in paired:
        return []
    wanted, layout = paired[MAIN], resolved.pipeline.layout
    if not (wanted.shape and layout) or len(wanted.shape) == len(layout) + output.has_batch_axis:
        return []
    setting = str(not output.has_batch_axis).lower()
    return [
        f"warning: the model takes {wanted}, and the `.npy` files have another number of axes. "
        f"For a runner that loads them as they are, set `batch_axis: {setting}`."
    ]


def foreseen(tensors: TensorSet, size: Size) -> Outputs:
    outputs = {}
    for name, pipeline in tensors.pipelines.items():
        with contextlib.suppress(BadSample):
            if spec := pipeline.foresee(size):
                outputs[name] = spec
    for name, derived in tensors.derived.items() if MAIN in outputs else ():
        shape = derived.shape(size_of(outputs[MAIN].shape, tensors.main.layout))
        outputs[name] = TensorSpec(shape, derived.type)
    return outputs
