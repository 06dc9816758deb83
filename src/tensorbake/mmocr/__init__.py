"""Build a target from an MMOCR 0.x or 1.x config: natively where that is exact, else by MMOCR."""

from pathlib import Path
from typing import Any, Literal

from tensorbake.datasets import BaseDataset
from tensorbake.errors import UserError
from tensorbake.mmocr.dataset import ConfigDataset
from tensorbake.mmocr.engine import MmocrPipeline
from tensorbake.mmocr.evaluation import read_evaluation
from tensorbake.mmocr.translation import NotNative, native_recipe
from tensorbake.recipes.pipeline import Pipeline


def load_target(config: Path, engine: Literal["auto", "mmocr"]) -> tuple[BaseDataset, Pipeline]:
    """The config's test images, and the pipeline that makes its model's inputs."""
    evaluation = read_evaluation(config)
    pipeline: Pipeline | None = None
    notes: tuple[str, ...] = ()
    if engine == "auto":
        try:
            pipeline = native_recipe(evaluation)
        except NotNative as reason:
            notes = (f"{config.name} runs through MMOCR: {reason}",)
    dataset = ConfigDataset(kind="mmocr", path=str(config), sets=evaluation.sets, notes=notes)
    return dataset, pipeline or MmocrPipeline.of(evaluation, config)


def native_steps(path: Path) -> list[dict[str, Any]]:
    """The recipe that gives the same bytes as the config's test pipeline."""
    try:
        return native_recipe(read_evaluation(path)).steps
    except NotNative as reason:
        raise UserError(
            f"{path} has no exact recipe: {reason}. "
            "A target with `mmocr_config` can still run it through MMOCR."
        ) from None
