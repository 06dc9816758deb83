"""How a sample's bytes become an array: a costly half that is cached, and a cheap half."""

from __future__ import annotations

import importlib
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any, Protocol

if TYPE_CHECKING:
    from tensorbake.imaging import Picture
    from tensorbake.support.limits import Limits

ENGINES = {
    "recipe": "tensorbake.recipes.recipe",
    "rows": "tensorbake.recipes.rows",
    "mmocr": "tensorbake.mmocr.engine",
}


class Pipeline(Protocol):
    """All but `prepare` and `finish` serve planning, so they import no numpy, OpenCV or torch.

    `prepare` and `finish` are called from several threads at once.
    """

    @property
    def spec(self) -> dict[str, Any]:
        """Resolved, JSON-ready settings with an `engine` key; `load_pipeline` takes them back."""

    @property
    def environment(self) -> str:
        """The stem of the file in `envs/` that its jobs run in."""

    @property
    def dtype(self) -> str:
        """The result's numpy type, or "jpeg" where it is an encoded image's bytes."""

    @property
    def layout(self) -> str:
        """Either "chw" or "hwc"."""

    def prepare_key(self) -> str:
        """A digest of all that decides `prepare`'s result, library versions included."""

    def finish_key(self) -> str:
        """The same for `finish`."""

    def estimate_bytes(self) -> tuple[int, int]:
        """The typical size of one result of `prepare` and of `finish`; exact where it is fixed."""

    def prepare(self, data: bytes, limits: Limits) -> Picture:
        """Decode, resize and crop. Raises BadSample."""

    def finish(self, picture: Picture) -> Picture:
        """Normalise and lay out a prepared picture, whose array may be read-only.

        The result's facts are manifest fields. For images they hold `ori_shape` and `img_shape`
        (height, width, channels; the latter before padding), `scale_factor`, `scale` and `offset`
        ({x, y}: tensor position = original position * scale + offset) and `padding`
        ({top, left, bottom, right}). Raises BadSample.
        """


def load_pipeline(spec: Mapping[str, Any]) -> Pipeline:
    pipeline: Pipeline = importlib.import_module(ENGINES[spec["engine"]]).from_spec(spec)
    return pipeline
