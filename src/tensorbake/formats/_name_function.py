"""Names that the user's function gives, in place of a template."""

import copy
import os
from collections.abc import Mapping
from functools import partial

from tensorbake.formats import Member
from tensorbake.formats._names import name_problem
from tensorbake.formats._templates import OF_A_BATCH, PARTNER, FieldValues
from tensorbake.recipes.pipeline import Pipeline
from tensorbake.user_code import Call, check_sendable
from tensorbake.user_code.function import UserFunction, WrongResult, describe_value


class NameFunction:
    """Stands in for a `Template`. The function may use any field, and planning never calls it."""

    uses_position = uses_pixels = True

    def __init__(self, call: Call, main: Pipeline, is_batched: bool) -> None:
        check_sendable(call)
        self.function = UserFunction(call, ["the fields"])
        self._values, self._is_batched = FieldValues(main), is_batched
        self.fields = set(OF_A_BATCH if is_batched else self._values.names)
        self.uses_labels = not is_batched

    def fill(self, member: Member, given: Mapping[str, object]) -> str:
        sample = member.sample
        partners = [] if self._is_batched else [PARTNER + name for name in sample.partners or ()]
        values = {
            name: self._values.get(name, member) for name in (*sorted(self.fields), *partners)
        }
        fields = {name: value for name, value in values.items() if value is not None} | dict(given)
        extra = {} if self._is_batched else sample.extra or {}
        attempt = partial(
            self.function.run_or_stop,
            lambda name: _as_name(name(copy.deepcopy(extra) | fields)),
            sample.source,
        )
        return self.function.repeatably(attempt, sample.source)


def _as_name(returned: object) -> str:
    name = os.fspath(returned) if isinstance(returned, os.PathLike) else returned
    if not isinstance(name, str):
        raise WrongResult(f"return a name as text, and returned {describe_value(returned)}")
    if problem := name_problem(name) or (not name.isprintable() and "is not printable"):
        raise WrongResult(f"return a usable name, and {name!r:.300} {problem}")
    return str(name)
