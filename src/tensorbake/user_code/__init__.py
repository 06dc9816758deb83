"""The user's own functions: how they are named, what decides their results, and how they run."""

import re
from typing import Annotated, Any

from msgspec import Meta, Struct, field, msgpack

Text = Annotated[str, Meta(min_length=1)]
FUNCTION = re.compile(r"(.+\.py|\w+(\.\w+)*):\w+(\.\w+)*", re.DOTALL)


class Call(Struct, frozen=True, kw_only=True, forbid_unknown_fields=True, omit_defaults=True):
    """One of the user's functions. A config that names code runs it."""

    function: Text
    """`FILE.py:NAME`, relative to the working directory, or `package.module:NAME`. It may be any
    callable."""
    args: dict[str, Any] = field(default_factory=dict)
    """The function's keyword arguments."""
    depends: Text | list[Text] = field(default_factory=list)
    """Files or folders that decide its result, and that it reads in a way that cannot be
    observed."""

    def __post_init__(self) -> None:
        if not FUNCTION.fullmatch(self.function):
            raise ValueError(
                f"`function` is `FILE.py:NAME` or `package.module:NAME`, not `{self.function}`"
            )

    @property
    def name(self) -> str:
        """The function without its folders, for keys and outputs, which hold no path."""
        return self.function.rpartition("/")[2]

    @property
    def key(self) -> list[str]:
        """What decides its results, besides the files that it reads."""
        return [self.name, repr(sorted(self.args.items()))]

    @property
    def dependencies(self) -> tuple[str, ...]:
        return (self.depends,) if isinstance(self.depends, str) else tuple(self.depends)


def check_sendable(value: object) -> None:
    """Raise ValueError if `value` holds `args` that cannot be serialised for a job."""
    try:
        msgpack.encode(value)
    except OverflowError:
        raise ValueError("a whole number has over 64 bits. Pass it as a text.") from None
