"""Build an ONNX graph with Python's operators."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np
import onnx
from numpy.typing import DTypeLike
from onnx import helper, numpy_helper

BOOL, INDEX = np.dtype(bool), np.dtype(np.int64)
# Folded here, as OpenVINO hangs when compiling some chains of them on float64 constants.
_FOLDED = {"Add": np.add, "Sub": np.subtract, "Mul": np.multiply}


class Fork(Exception):
    """Python code has branched on a value that is known only when the graph runs."""

    def __init__(self, condition: GraphValue) -> None:
        self.condition = condition


class Graph:
    """An ONNX graph under construction, in which identical nodes are created only once.

    Sizes and positions have the type `real`, which stands in for Python's floats.
    """

    def __init__(self, real: DTypeLike) -> None:
        self.real = np.dtype(real)
        self.assumed: dict[str, bool] = {}  # conditions, by name, for `GraphValue.__bool__`
        self.constants: dict[str, onnx.TensorProto] = {}
        self._nodes: dict[str, onnx.NodeProto] = {}
        self._known: dict[object, GraphValue] = {}

    def constant(self, value: Any, dtype: DTypeLike | None = None) -> GraphValue:
        array = np.asarray(value, dtype)
        if (key := (array.dtype, array.shape, array.tobytes())) not in self._known:
            made = self._known[key] = GraphValue(
                self, f"tensorbake/{len(self._known)}", array.dtype
            )
            self.constants[made.name] = numpy_helper.from_array(array, made.name)
        return self._known[key]

    def number(self, value: Any) -> GraphValue:
        return value if isinstance(value, GraphValue) else self.constant(value, self.real)

    def indices(self, *numbers: Any) -> GraphValue:
        """A vector of int64, as for a shape."""
        if not any(isinstance(number, GraphValue) for number in numbers):
            return self.constant(numbers, INDEX)
        return self.vector(numbers).cast(INDEX)

    def vector(self, numbers: Sequence[Any]) -> GraphValue:
        return self.op("Concat", *(self.number(one).unsqueeze(0) for one in numbers), axis=0)

    def range(self, count: Any) -> GraphValue:
        if not isinstance(count, GraphValue):
            return self.constant(np.arange(count), self.real)
        return self.op("Range", self.number(0), self.number(count), self.number(1))

    def where(self, condition: Any, true: Any, false: Any) -> Any:
        if not isinstance(condition, GraphValue):
            return true if condition else false
        if not any(isinstance(one, GraphValue) for one in (true, false)):
            true = self.number(true)
        dtype = (true if isinstance(true, GraphValue) else false).dtype
        return self.op("Where", condition, true, false, dtype=dtype, like=dtype)

    def op(
        self,
        kind: str,
        *inputs: Any,
        dtype: DTypeLike | None = None,
        like: DTypeLike | None = None,
        label: str = "",
        **attributes: Any,
    ) -> GraphValue:
        """Add a node. Plain numbers in `inputs` take the type `like`, and the result has `dtype`.

        Both default to the type of the first graph value. An input of None is left out.
        """
        given = (one.dtype for one in inputs if isinstance(one, GraphValue))
        common = np.dtype(like or next(given, self.real))
        names = [
            ""
            if one is None
            else (one if isinstance(one, GraphValue) else self.constant(one, common)).name
            for one in inputs
        ]
        if kind in _FOLDED and all(name in self.constants for name in names):
            arrays = (numpy_helper.to_array(self.constants[name]) for name in names)
            return self.constant(_FOLDED[kind](*arrays), common)
        if (key := (kind, *names, repr(attributes))) not in self._known:
            name = f"tensorbake/{label or kind}_{len(self._known)}"
            self._known[key] = GraphValue(self, name, np.dtype(dtype or common))
            self._nodes[name] = helper.make_node(kind, names, [name], name, **attributes)
        return self._known[key]

    def finish(
        self, outputs: Mapping[str, GraphValue]
    ) -> tuple[list[onnx.NodeProto], list[onnx.TensorProto]]:
        """The nodes and constants that lead to the outputs."""
        nodes = [helper.make_node("Identity", [v.name], [name]) for name, v in outputs.items()]
        needed, kept = {value.name for value in outputs.values()}, []
        for name, node in reversed(self._nodes.items()):
            if name in needed:
                kept.append(node)
                needed.update(node.input)
        return kept[::-1] + nodes, [one for name, one in self.constants.items() if name in needed]


def _binary(
    kind: str, is_swapped: bool = False, dtype: DTypeLike | None = None
) -> Callable[[GraphValue, Any], GraphValue]:
    def apply(self: GraphValue, other: Any) -> GraphValue:
        return self.graph.op(kind, *((other, self) if is_swapped else (self, other)), dtype=dtype)

    return apply


def _unary(kind: str) -> Callable[[GraphValue], GraphValue]:
    return lambda self: self.graph.op(kind, self)


class GraphValue:
    """A tensor of the graph. A real scalar stands in for one of Python's ints or floats."""

    def __init__(self, graph: Graph, name: str, dtype: np.dtype[Any]) -> None:
        self.graph, self.name, self.dtype = graph, name, dtype

    __add__ = __radd__ = _binary("Add")
    __mul__ = __rmul__ = _binary("Mul")
    __sub__, __rsub__ = _binary("Sub"), _binary("Sub", is_swapped=True)
    __truediv__ = _binary("Div")  # For integers it rounds toward zero.
    __lt__, __gt__ = _binary("Less", dtype=BOOL), _binary("Less", True, BOOL)
    __eq__: Any = _binary("Equal", dtype=BOOL)
    __and__ = __rand__ = _binary("And")
    __neg__, __abs__, __invert__ = _unary("Neg"), _unary("Abs"), _unary("Not")
    __floor__ = floor = _unary("Floor")
    __ceil__ = ceil = _unary("Ceil")
    __round__ = round = _unary("Round")  # Both round a half to even.
    maximum, minimum = _binary("Max"), _binary("Min")

    def __rtruediv__(self, other: Any) -> GraphValue:
        # ONNX Runtime would rewrite `1 / x * y` as `y / x`, which rounds differently.
        return (
            self.graph.op("Reciprocal", self) if other == 1 else self.graph.op("Div", other, self)
        )

    def __le__(self, other: Any) -> Any:
        return ~(self > other)

    def __ge__(self, other: Any) -> Any:
        return ~(self < other)

    def __ne__(self, other: object) -> Any:
        return ~(self == other)

    def __mod__(self, other: Any) -> Any:
        return self - (self / other).floor() * other

    def __trunc__(self) -> Any:
        return self.cast(INDEX).cast(self.dtype)

    def __bool__(self) -> bool:
        condition = self if self.dtype == BOOL else self != 0
        if condition.name not in self.graph.assumed:
            raise Fork(condition)
        return self.graph.assumed[condition.name]

    def __index__(self) -> int:
        assert self.dtype == BOOL, "use `math.trunc`, which can give a value of the graph"
        return int(bool(self))

    def __format__(self, spec: str) -> str:
        return self.name

    def cast(self, dtype: DTypeLike) -> GraphValue:
        if (wanted := np.dtype(dtype)) == self.dtype:
            return self
        return self.graph.op("Cast", self, dtype=wanted, to=helper.np_dtype_to_tensor_dtype(wanted))

    def clip(self, low: Any, high: Any) -> GraphValue:
        return self.graph.op("Clip", self, low, high)

    def unsqueeze(self, *axes: int) -> GraphValue:
        return self.graph.op("Unsqueeze", self, self.graph.indices(*axes))

    def reshape(self, *shape: Any, label: str = "") -> GraphValue:
        return self.graph.op("Reshape", self, self.graph.indices(*shape), label=label)

    def transpose(self, *order: int) -> GraphValue:
        return self.graph.op("Transpose", self, perm=order)

    def take(self, indices: Any, axis: int) -> GraphValue:
        places = indices if isinstance(indices, GraphValue) else self.graph.constant(indices, INDEX)
        return self.graph.op("Gather", self, places.cast(INDEX), axis=axis)

    def slice(self, starts: Sequence[Any], stops: Sequence[Any]) -> GraphValue:
        """Slice the first `len(starts)` axes."""
        return self.graph.op("Slice", self, self.graph.indices(*starts), self.graph.indices(*stops))
