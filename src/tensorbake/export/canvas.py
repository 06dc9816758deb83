"""The counterpart of `imaging.canvas` that adds operators to a graph."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from msgspec.structs import replace
from numpy.typing import NDArray

from tensorbake.export import resampling
from tensorbake.export.graph import Graph, GraphValue
from tensorbake.export.resampling import Resampling2D, ResizedAxis
from tensorbake.export.tracing import trace, without_branches
from tensorbake.imaging import PerChannel
from tensorbake.imaging.placement import Placement
from tensorbake.imaging.program import Operation
from tensorbake.imaging.whole_numbers import type_for

Size = tuple[Any, Any]


class NoExactOperators(Exception):
    """No standard operators are known to give a step's bytes. The message is the reason."""


class GraphCanvas:
    """A canvas whose pixels are indices into a table of values.

    A step that changes values changes only the table, with the same arithmetic as in a job. Each
    constant border adds a row to the table.
    """

    def __init__(self, image: GraphValue, channels: int, color: str, is_exact: bool) -> None:
        self.graph: Graph = image.graph
        shape = self.graph.op("Shape", image, dtype=np.int64).cast(self.graph.real)
        size: Any = shape.take(0, 0), shape.take(1, 0)
        self.size: Size = size
        self.color, self.layout = color, "hwc"
        self.placement = Placement(self.size, ratio=None)
        self.table = _unchanged(channels)
        self._pixels, self.is_exact = image, is_exact
        self._pending: tuple[str, Resampling2D] | None = None  # a resize, to fuse with a crop

    @property
    def channels(self) -> int:
        return int(self.table.shape[1])

    def refuse(self, is_refused: Any, label: str) -> None:
        """Make the graph fail where `is_refused` is 1.

        ONNX has no assert, so this adds a reshape that fails, with `label` in the node's name.
        """
        if isinstance(is_refused, GraphValue):
            job = self._pending and self._pending[1]
            rows, columns = (job.rows.old, job.columns.old) if job else self.size
            self._pixels = self._pixels.reshape(
                rows + is_refused, columns, self.channels, label=label
            )

    def resize(self, size: Size, filters: Mapping[str, Any], factor: Any) -> None:
        """Resize to `size`. `filters` maps each filter to whether it is chosen for this image."""
        self._place(Placement.resize, self.size, size, factor, factor is not None)
        if factor is not None:
            is_same = (self.graph.number(size[0]) == self.size[0]) & (
                self.graph.number(size[1]) == self.size[1]
            )
            factor = self.graph.where(is_same, 1, factor)
        for number, (filter, is_chosen) in enumerate(filters.items(), 1):
            if self.is_exact and filter.partition("@")[0] not in resampling.EXACT:
                raise NoExactOperators(f"the filter `{filter}` has no exact form")
            self._resample()
            # A filter that is not chosen resizes to the same size, which changes no pixel.
            chosen = isinstance(is_chosen, GraphValue) and is_chosen == 1
            own = size if number == len(filters) else self._either(chosen, size, self.size)
            ratio = factor
            if factor is not None and isinstance(chosen, GraphValue):
                ratio = self.graph.where(chosen, factor, 1)
            rows, columns = (
                ResizedAxis(old, new, 0, new) for old, new in zip(self.size, own, strict=True)
            )
            self._pending, self.size = (
                (filter, Resampling2D(rows, columns, self.channels, ratio)),
                own,
            )

    def crop(self, top: Any, left: Any, size: Size) -> None:
        if self._pending:
            filter, job = self._pending
            rows, columns = (
                axis._replace(start=axis.start + start, count=count)
                for axis, start, count in zip(job[:2], (top, left), size, strict=True)
            )
            self._pending = filter, job._replace(rows=rows, columns=columns)
        else:
            self._pixels = self._pixels.slice((top, left), (top + size[0], left + size[1]))
        self._place(Placement.reframe, self.size, size, -top, -left)
        self.size = size

    def pad(self, top: Any, left: Any, size: Size, value: PerChannel | str) -> None:
        self._resample()
        if isinstance(value, str):
            for axis, start in enumerate((top, left)):
                places = self.graph.range(size[axis]) - start
                last = self.graph.number(self.size[axis] - 1)
                self._pixels = self._pixels.take(_folded(places, last, value), axis)
        else:
            added = top, left, 0, size[0] - self.size[0] - top, size[1] - self.size[1] - left, 0
            self._pad_with(value, self.graph.indices(*added))
        self._place(Placement.reframe, self.size, size, top, left)
        self.size = size

    def flip(self, axis: int) -> None:
        self._resample()
        places = self.size[axis] - 1 - self.graph.range(self.size[axis])
        self._pixels = self._pixels.take(places, axis)
        self._place(Placement.flip, self.size, axis)

    def map_values(self, compute: Operation) -> None:
        self._resample()
        self.table = compute(self.table)

    def take_channels(self, channels: Sequence[int]) -> None:
        self._resample()
        self._pixels, self.table = self._pixels.take(channels, 2), self.table.take(channels, 1)

    def weigh_channels(self, weights: Sequence[int], bits: int) -> None:
        self._resample()
        column = self.graph.constant(np.array(weights)[:, None], np.int32)
        sums = self.graph.op("MatMul", self._pixels.cast(np.int32), column) + (1 << bits - 1)
        self._pixels, self.table = (sums / (1 << bits)).cast(np.uint8), _unchanged(1)

    def to_floats(self) -> None:
        """Convert to floats, for an approximation only: it resizes the integer pixels instead."""
        if self.is_exact:
            raise NoExactOperators("it resizes floats, whose sums depend on the processor")
        self.map_values(lambda values: values.astype(np.float32))

    def tensor(self, table: GraphValue) -> GraphValue:
        """The output tensor, with a batch axis.

        `table` is `self.table`, transposed, as a graph constant of the output's type.
        """
        self._resample()
        planes = self._pixels.transpose(2, 0, 1).reshape(self.channels, -1).cast(np.int32)
        values = self.graph.op("GatherElements", table, planes, axis=1)
        if self.layout == "hw":
            return values.reshape(1, *self.size)
        planes = values.reshape(1, self.channels, *self.size)
        return planes if self.layout == "chw" else planes.transpose(0, 2, 3, 1)

    def _resample(self) -> None:
        if not self._pending:
            return
        (filter, job), self._pending = self._pending, None
        if len(self.table) > 256 and not filter.endswith("nearest"):
            raise NoExactOperators(
                "it would blend a border that was added after the values were changed"
            )
        if self.is_exact:
            self._pixels = resampling.resample(self._pixels, filter, job, self.table.dtype)
        else:
            self._pixels = resampling.approximate(self._pixels, filter, job)

    def _pad_with(self, value: PerChannel, added: GraphValue) -> None:
        graph, dtype = self.graph, self.table.dtype
        if dtype.kind != "f":
            dtype = type_for(np.array(value, np.int64, ndmin=1).tolist(), dtype)
        row = np.full(self.channels, value, dtype)
        if dtype == np.uint8 and np.array_equal(self.table, _unchanged(self.channels)):
            # Unchanged bytes are their own indices, so pad them directly. They can still be
            # resized.
            fill = graph.constant(row, np.int32)
            self._pixels = (graph.op("Pad", self._pixels.cast(np.int32) - fill, added) + fill).cast(
                dtype
            )
        else:
            self._pixels = graph.op("Pad", self._pixels.cast(np.int32), added, len(self.table))
            self.table = np.vstack([self.table.astype(dtype), row])

    def _either(self, condition: Any, true: Size, false: Size) -> Size:
        height, width = (
            self.graph.where(condition, *pair) for pair in zip(true, false, strict=True)
        )
        return height, width

    def _place(self, move: Any, *arguments: Any) -> None:
        def moved() -> Any:
            without_branches(move)(placement := replace(self.placement), *arguments)
            return placement.scale, placement.offset, placement.padding

        scale, offset, padding = trace(self.graph, moved).result
        self.placement = replace(self.placement, scale=scale, offset=offset, padding=padding)


def _unchanged(channels: int) -> NDArray[Any]:
    return np.arange(256, dtype=np.uint8)[:, None].repeat(channels, axis=1)


def _folded(places: GraphValue, last: GraphValue, mode: str) -> Any:
    """The source row or column that `numpy.pad` copies to each position."""
    if mode == "edge":
        return places.clip(0, last)
    period = (2 * last).maximum(1) if mode == "reflect" else 2 * last + 2
    within = places % period
    return within.minimum(period - within - (mode == "symmetric"))
