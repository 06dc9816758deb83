"""`python`: call the user's function. `recipes/user_steps.py` runs it between other steps."""

from __future__ import annotations

from typing import Any, Literal

from msgspec import field
from msgspec.structs import force_setattr

from tensorbake.steps import Outline, Stage, Step
from tensorbake.user_code import Call, Text


class Python(Step, frozen=True, kw_only=True):
    """Calls one of the user's functions. A config that names code runs it."""

    function: Text
    """`FILE.py:NAME`, relative to the working directory, or `package.module:NAME`."""
    args: dict[str, Any] = field(default_factory=dict)
    """The function's keyword arguments."""
    takes: Literal["array", "path", "bytes"] = "array"
    """`array` is the image so far, as height by width by channels, and the function may change it.
    A first step takes the file's `bytes` or its `path`, which is a real file even for a member of
    an archive."""
    depends: Text | list[Text] = field(default_factory=list)
    """Files or folders that the function reads in a way that cannot be observed."""
    env: Text | None = None
    """A conda environment file for the target's jobs, under `--sdm conda`. tensorbake adds the
    libraries that its jobs need, unless the file names them."""
    with_sample: bool | None = None
    """Also passes the sample's label, text and other fields, as the keyword `sample`."""
    geometry: Literal["unknown"] | None = None
    """`unknown` declares that the function moves pixels and does not report how."""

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
