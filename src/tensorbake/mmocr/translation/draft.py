"""The recipe that translators add to, and how they refuse."""

import inspect
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

from tensorbake.mmocr.evaluation import Transform, type_of

Translators = dict[str, Callable[..., None]]  # by the transform's `type`


class NotNative(Exception):
    """No recipe is sure to give the pipeline's bytes. The message is the reason."""


@dataclass
class RecipeBuilder:
    """The recipe so far, and what later transforms would find in MMOCR's `results`."""

    decoded_as: str | None
    steps: list[dict[str, Any]] = field(default_factory=list)
    scale: Any = None  # set by MultiScaleFlipAug, which also decides the flip
    max_width: int | None = None
    is_tensor: bool = False
    is_unit_range: bool = False  # divided by 255, and not yet normalised
    is_float: bool = False
    is_packed: bool = False

    @property
    def decode(self) -> dict[str, Any]:
        require(bool(self.steps), "comes before the image is loaded")
        settings: dict[str, Any] = self.steps[0]["decode"]
        return settings

    def add(self, name: str, **keys: Any) -> None:
        require(not self.is_tensor, "comes after the image has become a tensor")
        self.steps.append({name: keys})

    def has(self, *names: str) -> bool:
        return any(name in step for step in self.steps for name in names)

    def normalize(self, mean: Any, std: Any, **arithmetic: str) -> None:
        mean, std = (values[0] if len(values) == 1 else list(values) for values in (mean, std))
        self.steps.append({"normalize": {**arithmetic, "mean": mean, "std": std}})
        self.is_float, self.is_unit_range = True, False

    def swap_channels(self) -> None:
        # Every earlier step treats the channels alike, so the decoder can do the swap.
        require(self.decode["color"] == "bgr", "swaps channels that are not BGR")
        self.decode["color"] = "rgb"


def translate(draft: RecipeBuilder, pipeline: list[Transform], translators: Translators) -> None:
    for transform in pipeline:
        name = type_of(transform)
        if (translator := translators.get(name)) is None:
            raise NotNative(f"`{name}` has no native step")
        settings = {key: value for key, value in transform.items() if key != "type"}
        if unknown := settings.keys() - list(inspect.signature(translator).parameters)[1:]:
            raise NotNative(f"`{name}` sets `{min(unknown)}`")
        try:
            require(not draft.is_packed, "comes after the results are packed")
            translator(draft, **settings)
        except (TypeError, ValueError, ZeroDivisionError) as reason:
            is_reason = isinstance(reason, _UnsupportedSetting)
            raise NotNative(f"`{name}` {reason if is_reason else 'has unusual settings'}") from None


class _UnsupportedSetting(ValueError):
    pass


def require(condition: object, otherwise: str) -> None:
    if not condition:
        raise _UnsupportedSetting(otherwise)
