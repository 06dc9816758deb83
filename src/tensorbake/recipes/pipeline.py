"""How a sample's bytes become arrays: `prepare` is costly and cached, and `finish` is cheap."""

from __future__ import annotations

import functools
import importlib
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

from msgspec import Struct

from tensorbake.imaging import ImageArray, Size, SourceImage, Tile

if TYPE_CHECKING:
    from numpy.typing import NDArray

    from tensorbake.imaging.program import Program
    from tensorbake.steps.decode import Decode
    from tensorbake.support.limits import Limits
    from tensorbake.user_code.function import UserFunction

ENGINES = {
    "recipe": "tensorbake.recipes.recipe",
    "rows": "tensorbake.recipes.rows",
    "mmocr": "tensorbake.mmocr.engine",
}
CORE = "core"  # the environment of every pipeline that needs only our own libraries
ENCODINGS = ("jpeg", "png")  # types whose array is an image file's bytes


class TensorSpec(NamedTuple):
    """An array without its values. An encoded image has the shape of its pixels."""

    shape: tuple[int, ...]
    dtype: str
    tile: Tile | None = None


class Finished(Struct, gc=False):
    """One named tensor for each sample of a batch. The arrays are computed on demand."""

    inputs: Sequence[NDArray[Any]]
    metadata: Sequence[dict[str, Any]]  # manifest fields; `Placement` has those of an image
    program: Program | None = None  # Without one, the inputs are the tensors.

    def part(self, rows: slice) -> Finished:
        return Finished(self.inputs[rows], self.metadata[rows], self.program)

    def array(self, index: int) -> NDArray[Any]:
        return self.program.run(self.inputs[index]) if self.program else self.inputs[index]

    def chunks(self) -> Iterator[NDArray[Any]]:
        """Arrays whose bytes, joined, are those of all the tensors."""
        return self.program.chunks(self.inputs) if self.program else iter(self.inputs)


class Pipeline:
    """The base class of pipelines.

    Planning calls the methods above `prepare`, so those must not import numpy, OpenCV or torch.
    """

    environment = CORE  # the name of a file in `envs/`, or the path of the user's file
    dtype: str | None  # of the result; None where a user's function decides it
    layout: str | None  # "chw", "hwc" or "hw"; None where a user's function decides it
    holds_images = True
    makes_tiles = False
    needs_box = False
    needs_record = False  # Whether it reads `SourceImage.record`.
    hides_geometry = False  # Whether the user has said that it moves pixels in an unknown way.
    functions: Sequence[UserFunction] = ()  # the user's functions that it calls
    decoding: Decode | None = None  # its first step, if that is `decode`

    @property
    def spec(self) -> dict[str, Any]:
        """Resolved, JSON-ready settings with an `engine` key, which `load_pipeline` accepts."""
        raise NotImplementedError

    def prepare_key(self) -> str:
        """A digest of all that decides `prepare`'s result, library versions included."""
        raise NotImplementedError

    def preparation(self) -> str:
        """Equal for two pipelines that prepare alike. Unlike `prepare_key`, it reads no file."""
        return repr(self.spec)

    def finish_key(self) -> str:
        """A digest of all that decides `finish`'s result."""
        raise NotImplementedError

    def estimate_bytes(self, size: Size | None = None) -> tuple[int, int]:
        """The sizes in bytes of `prepare`'s and `finish`'s results for one image.

        Without `size`, the image is a typical one. Both are 0 where they cannot be known.
        """
        raise NotImplementedError

    def foresee(self, size: Size) -> TensorSpec | None:
        """The result for an image of `size`, if it can be known. Raises BadSample."""
        return None

    def outputs(self, prepared: Sequence[TensorSpec], limits: Limits) -> list[TensorSpec]:
        """What `finish` will give for one source: one array, or one for each tile.

        Raises BadSample for anything that would make `finish` fail.
        """
        return [TensorSpec(spec.shape, self.dtype or spec.dtype) for spec in prepared]

    def prepare(self, data: bytes, limits: Limits) -> ImageArray:
        """Decode, resize and crop one file's bytes. Raises BadSample."""
        raise NotImplementedError

    def finish_batch(self, images: Sequence[ImageArray]) -> Finished:
        """Normalise and lay out prepared images of one `TensorSpec`. They may be read-only."""
        return Finished([image.array for image in images], [image.metadata for image in images])

    def finish_tiles(self, prepared: Sequence[ImageArray]) -> Callable[[int], Finished]:
        """For one source: a function from a tile's number, or 0 without tiles, to its tensor."""
        return lambda number: self.finish_batch([prepared[number]])

    def finish(self, image: ImageArray) -> ImageArray:
        finished = self.finish_tiles([image])(0)
        return ImageArray(finished.array(0), finished.metadata[0], image.warnings)

    def start(self) -> None:
        """Load what `prepare` needs, so that the workers of a job can share it."""

    def cache_name(self, source: SourceImage) -> str:
        """The key of a source's images among the cache entries of one `prepare_key`."""
        return source.digest

    def prepare_source(self, source: SourceImage, limits: Limits) -> Iterable[ImageArray]:
        """Like `prepare`, for pipelines that use a source's name or box, or that cut tiles.

        The costly work waits until the result is iterated. Both the call and the iteration may
        raise BadSample.
        """
        source.decodes += 1
        yield self.prepare(source.data, limits)

    def upgrade(self, image: ImageArray, source: SourceImage) -> ImageArray | None:
        """Add the metadata that version 1 of the cache did not store, or refuse its entry."""
        return image

    def describe(self, image: ImageArray) -> TensorSpec:
        array, metadata, _ = image
        tile = Tile.of(metadata) if self.makes_tiles else None
        return TensorSpec(tuple(metadata.get("shape", array.shape)), _name_of(array.dtype), tile)


def load_pipeline(spec: Mapping[str, Any]) -> Pipeline:
    pipeline: Pipeline = importlib.import_module(ENGINES[spec["engine"]]).from_spec(spec)
    return pipeline


@functools.cache
def _name_of(dtype: Any) -> str:
    """A type's name, cached: numpy takes longer to build it than to finish a small image."""
    return str(dtype.name)


def item_bytes(dtype: str) -> int:
    """The size of one value, without asking numpy."""
    bits = "".join(filter(str.isdigit, dtype))
    return int(bits) // 8 if bits else 1
