"""What `tensorbake export` is asked for: a recipe alone, or a target with its images."""

from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

from msgspec.structs import replace

from tensorbake.builder.model import ModelInput
from tensorbake.builder.model.fitting import check_fit, pair_inputs
from tensorbake.builder.model.onnx_file import read_model
from tensorbake.builder.plan.model_check import foreseen
from tensorbake.builder.plan.resolve import resolve
from tensorbake.config.loading import recipe_steps
from tensorbake.config.model import Config, Target
from tensorbake.containers import SampleReader
from tensorbake.errors import UserError, suggest
from tensorbake.export.model import OFFSET, SCALE, TENSOR, ExportedTensors
from tensorbake.presets import preset_names
from tensorbake.recipes.checking import PROBE_SIZES
from tensorbake.recipes.recipe import Recipe, compile_recipe
from tensorbake.recipes.tensors import MAIN, TensorDefinition, TensorSet
from tensorbake.samples import Sample, spread
from tensorbake.support.limits import Limits
from tensorbake.support.wording import some_of

OWN_IMAGES = 32
_PILLOW_MODES = {"rgb": "RGB", "bgr": "RGB", "gray": "L"}


class Subject(NamedTuple):
    name: str
    target: Target
    all_tensors: TensorSet
    tensors: ExportedTensors  # the tensors that can be computed from the image alone
    samples: Sequence[Sample] = ()
    notes: Sequence[str] = ()

    def own_images(self, limits: Limits) -> Iterator[tuple[str, bytes]]:
        with SampleReader(limits) as reader:
            for sample, data in zip(self.samples, reader.read_all(self.samples), strict=True):
                if isinstance(data, bytes):
                    yield sample.source, data

    def fit(self, model: Path) -> dict[str, ModelInput]:
        """The model's inputs, by the tensors that feed them."""
        target = replace(self.target, model=str(model), format="bin", format_keys={})
        paired = pair_inputs(read_model(model).inputs, target, self.name)
        for name, given in paired.items():
            if name not in (*self.tensors.recipes, *self.tensors.derived):
                raise UserError(f"{model}: its input {given} does not follow from the image alone")
            axes = len(foreseen(self.all_tensors, PROBE_SIZES[0]).get(name, [()])[0])
            if given.shape and len(given.shape) == axes + 1 and given.shape[0] not in (None, 1):
                raise UserError(
                    f"{model} takes batches of {given.shape[0]}, and the graph gives one image. "
                    "Export the model with a batch of 1, or of any size."
                )
        variants = [foreseen(self.all_tensors, size) for size in PROBE_SIZES[:2]]
        check_fit(paired, target, self.all_tensors, variants, None, self.name)
        return paired

    @property
    def decoding(self) -> str:
        """What the caller must do before the graph."""
        step = self.tensors.decode
        if step.color == "index":
            how = "Give it the 8-bit numbers that the file stores, not a palette's colours"
        elif step.library == "pillow":
            call = f'Image.open(file).convert("{_PILLOW_MODES[step.color]}")'
            how = f"Decode as Pillow's {call} does"
        else:
            mode = "GRAYSCALE" if step.color == "gray" else "COLOR"
            how = f"Decode as OpenCV's imread(file, IMREAD_{mode}) does"
        order = "one channel" if step.channels == 1 else f"the order {step.color.upper()}"
        if step.library == "opencv" and step.color == "rgb":
            order += ", which is not OpenCV's own"
        turn = "Turn the image as its EXIF orientation says"
        if step.exif == "ignore":
            flag = " (IMREAD_IGNORE_ORIENTATION)" * (step.library == "opencv")
            turn = f"Ignore the EXIF orientation{flag}"
        return f"{how}, with {order}. {turn}."


def find_subject(config: Config, name: str) -> Subject:
    """Look up a target or a recipe. A target wins if both have the name."""
    if name in config.targets:
        return _of_target(config, name)
    if name not in (recipes := [*config.recipes, *preset_names()]):
        hint = suggest(name, [*recipes, *config.targets])
        raise UserError(f"unknown recipe or target `{name}`. {hint}")
    recipe = compile_recipe(recipe_steps(config, name, "recipes"), name)
    tensors = TensorSet({MAIN: TensorDefinition(recipe.spec)}, {MAIN: recipe})
    return Subject(
        name, Target(format="bin", dataset=name), tensors, ExportedTensors({MAIN: recipe}, {})
    )


def _of_target(config: Config, name: str) -> Subject:
    resolved = resolve(config, name)
    tensors, main, notes = resolved.tensors, resolved.pipeline, []
    if not isinstance(main, Recipe):
        raise UserError(f"{name} has no recipe of tensorbake's own steps, so it cannot be exported")
    recipes = {MAIN: main} | {
        key: one
        for key, one in tensors.pipelines.items()
        if isinstance(one, Recipe)
        and one.decoding == main.decoding
        and not tensors.specs[key].source
    }
    derived = {key: one for key, one in tensors.derived.items() if one.derive != "label"}
    if taken := {TENSOR, SCALE, OFFSET}.intersection([*recipes, *derived]):
        raise UserError(f"{name}: the graph has an output `{min(taken)}`. Rename that tensor.")
    if others := [key for key in tensors.specs if key not in (*recipes, *derived)]:
        notes.append(f"leaving out what the decoded image does not give: {some_of(others)}")
    samples = spread([one for split in resolved.splits.values() for one in split], OWN_IMAGES)
    if resolved.is_demo:
        samples = []
        notes.append("its dataset has no path, so none of its own images were tried")
    return Subject(
        name, resolved.target, tensors, ExportedTensors(recipes, derived), samples, notes
    )
