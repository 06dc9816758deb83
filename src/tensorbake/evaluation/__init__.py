"""From a finished target to a score: runners give outputs, and a task decodes and measures them.

Messages name a scoring key as "the key `dtype`", which `tensorbake score` turns into `--dtype`.
"""

from collections.abc import Iterable

from tensorbake.errors import UserError


class BadOutput(UserError):
    """One sample's output cannot be scored. The message is the cause alone."""


class BadOutputs(UserError):
    """All the unscorable outputs of a run. `files` are the numbers of their input files."""

    def __init__(self, message: str, files: Iterable[int] = ()) -> None:
        super().__init__(message)
        self.files = sorted(set(files))
