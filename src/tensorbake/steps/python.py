"""`python`: call the user's own function. `recipes/user_steps.py` fits it in."""

from __future__ import annotations

from typing import Any, Literal

from msgspec import field
from msgspec.structs import force_setattr

from tensorbake.steps import Outline, Stage, Step
from tensorbake.user_code import Call, Text


class Python(Step, frozen=True, kw_only=True):
    """`function` is `FILE.py:NAME` or `package.module:NAME`. A config that names code runs it."""

    function: Text
    args: dict[str, Any] = field(default_factory=dict)
    takes: Literal["array", "path", "bytes"] = "array"
    depends: Text | list[Text] = field(default_factory=list)
    env: Text | None = None
    with_sample: bool | None = None
    geometry: Literal["unknown"] | None = None

    def __post_init__(self) -> None:
        force_setattr(self, "with_sample", self.with_sample or None)
        if "sample" in self.call.args and self.with_sample:
            raise ValueError("`with_sample` gives the keyword `sample`, and so do `args`")

    @property
    def call(self) -> Call:
        return Call(function=self.function, args=self.args, depends=self.depends)

    @property
    def stage(self) -> Stage:
        return Stage.USER

    def plan(self, outline: Outline) -> None:
        fresh = Outline(channels=outline.channels, is_unknown=True)
        for name in Outline.__struct_fields__:
            setattr(outline, name, getattr(fresh, name))


STEP = Python
