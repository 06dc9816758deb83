"""`python`: call the user's own function. `recipes/user_code/` loads and calls it."""

from __future__ import annotations

import re
from typing import Annotated, Any, Literal

from msgspec import Meta, field

from tensorbake.steps import Outline, Stage, Step

Text = Annotated[str, Meta(min_length=1)]
FUNCTION = re.compile(r"(.+\.py|\w+(\.\w+)*):\w+(\.\w+)*", re.DOTALL)


class Python(Step, frozen=True, kw_only=True):
    """`function` is `FILE.py:NAME` or `package.module:NAME`. A config that names code runs it."""

    function: Text
    args: dict[str, Any] = field(default_factory=dict)
    takes: Literal["array", "path", "bytes"] = "array"
    depends: Text | list[Text] = field(default_factory=list)
    env: Text | None = None

    def __post_init__(self) -> None:
        if not FUNCTION.fullmatch(self.function):
            raise ValueError(
                f"`function` is `FILE.py:NAME` or `package.module:NAME`, not `{self.function}`"
            )

    @property
    def stage(self) -> Stage:
        return Stage.USER

    @property
    def dependencies(self) -> tuple[str, ...]:
        return (self.depends,) if isinstance(self.depends, str) else tuple(self.depends)

    def plan(self, outline: Outline) -> None:
        fresh = Outline(channels=outline.channels, is_unknown=True)
        for name in Outline.__struct_fields__:
            setattr(outline, name, getattr(fresh, name))


STEP = Python
