"""Translate a test pipeline into a recipe, or say why no recipe is sure to give its bytes.

Each translator's parameters are the settings that it understands, with MMOCR's defaults. Any
other transform or setting sends the whole pipeline through MMOCR.
"""

from tensorbake.errors import UserError
from tensorbake.mmocr.config import INHERITS
from tensorbake.mmocr.evaluation import MmocrTestSetup
from tensorbake.mmocr.translation import version0, version1
from tensorbake.mmocr.translation.draft import NotNative, RecipeBuilder, translate
from tensorbake.recipes.recipe import Recipe, compile_recipe

__all__ = ["NotNative", "native_recipe"]


def native_recipe(evaluation: MmocrTestSetup) -> Recipe:
    """The recipe that gives the test pipeline's bytes. Raises NotNative if there is none."""
    draft = RecipeBuilder(evaluation.decoded_as)
    translate(draft, evaluation.pipeline, (version0, version1)[evaluation.version].TRANSFORMS)
    if not draft.is_tensor:
        raise NotNative("the pipeline does not make a tensor of the image")
    if draft.is_unit_range:
        draft.normalize([0], [1], like="torchvision")
    if (preprocessor := evaluation.preprocessor) is not None:
        if INHERITS in preprocessor:
            raise NotNative(f"its `data_preprocessor` comes from {preprocessor[INHERITS]}")
        draft.is_tensor = draft.is_packed = False
        translate(draft, [{"type": "ImgDataPreprocessor", **preprocessor}], version1.PREPROCESSORS)
    tensor = {"layout": "chw", "dtype": "float32" if draft.is_float else "uint8"}
    try:
        return compile_recipe([*draft.steps, {"tensor": tensor}])
    except UserError as error:
        raise NotNative(f"it cannot be a recipe ({str(error).rstrip('.')})") from None
