"""Run Python's size rules on values of the graph.

Arithmetic on a value adds a node. At a branch, both paths are run, and `Where` joins their results.
"""

import builtins
import functools
import math
import types
from collections.abc import Callable
from typing import Any, NamedTuple, cast

from tensorbake.errors import BadSample
from tensorbake.export.graph import Fork, Graph, GraphValue
from tensorbake.steps import Step


class Outcome(NamedTuple):
    is_refused: Any  # 1 where the rule raises BadSample, and else 0
    result: Any  # None if the rule always raises it


def trace(graph: Graph, rule: Callable[[], Any]) -> Outcome:
    """Trace `rule`, which returns numbers in tuples, lists and dicts of one form on all paths."""

    def follow(assumed: dict[str, bool]) -> Outcome:
        graph.assumed = assumed
        try:
            return Outcome(0, rule())
        except BadSample:
            return Outcome(1, None)
        except Fork as fork:
            condition = fork.condition
        true, false = (follow(assumed | {condition.name: way}) for way in (True, False))
        return Outcome(*_join(condition, tuple(true), tuple(false)))

    try:
        return follow({})
    finally:
        graph.assumed = {}


def _join(condition: GraphValue, true: Any, false: Any) -> Any:
    if true is false or false is None:
        return true
    if true is None:
        return false
    if isinstance(true, tuple | list):
        return tuple(_join(condition, *pair) for pair in zip(true, false, strict=True))
    if isinstance(true, dict):
        return {k: _join(condition, true.get(k, 0), false.get(k, 0)) for k in true | false}
    if not isinstance(true, GraphValue) and not isinstance(false, GraphValue) and true == false:
        return true
    return condition.graph.where(condition, true, false)


class _CallRecorder:
    """The geometric methods of a `Canvas`, which here only record their calls."""

    def __init__(self, size: tuple[Any, Any]) -> None:
        self.size = size
        self.calls: list[tuple[str, tuple[Any, ...]]] = []

    def resize(
        self, size: tuple[Any, Any], filter: str, ratio: Any = None, by_factor: bool = False
    ) -> None:
        # The filter may depend on the size, so record it with a flag that says whether it is
        # chosen.
        self._note("resize", size, {filter: 1}, ratio if by_factor else None, size=size)

    def crop(self, top: Any, left: Any, size: tuple[Any, Any]) -> None:
        self._note("crop", top, left, size, size=size)

    def pad(self, top: Any, left: Any, size: tuple[Any, Any], value: Any) -> None:
        self._note("pad", top, left, size, value, size=size)

    def flip(self, axis: int) -> None:
        self._note("flip", axis, size=self.size)

    def to_floats(self) -> None:
        self._note("to_floats", size=self.size)

    def _note(self, method: str, *arguments: Any, size: tuple[Any, Any]) -> None:
        self.calls.append((method, arguments))
        self.size = size


def trace_step(graph: Graph, step: Step, size: tuple[Any, Any]) -> Outcome:
    """Trace a step. The result is the list of calls that it makes on a canvas of this size."""

    def record() -> Any:
        step.apply(cast(Any, recorder := _CallRecorder(size)))
        return recorder.calls

    return trace(graph, record)


def without_branches(function: Any) -> Any:
    """A copy of `function` in which `min`, `max` and `int` add nodes instead of branching.

    Each branch would double the paths to trace.
    """
    names = {"min": _extreme("minimum", min), "max": _extreme("maximum", max), "int": math.trunc}
    scope = function.__globals__ | {"__builtins__": vars(builtins) | names}
    return types.FunctionType(function.__code__, scope, argdefs=function.__defaults__)


def _extreme(method: str, plain: Callable[[Any, Any], Any]) -> Callable[..., Any]:
    def of_two(one: Any, other: Any) -> Any:
        one, other = (one, other) if isinstance(one, GraphValue) else (other, one)
        return getattr(one, method)(other) if isinstance(one, GraphValue) else plain(one, other)

    return lambda *numbers: functools.reduce(of_two, numbers if numbers[1:] else numbers[0])
