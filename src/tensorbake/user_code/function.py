"""Call a user's function, and check that its results are safe to cache."""

import contextlib
import copy
import functools
import os
import re
import traceback
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any, TypeVar

from tensorbake.errors import FunctionFailure, Unrepeatable, UserError
from tensorbake.imaging.memory import raise_if_exhausted
from tensorbake.support.processes import now_running
from tensorbake.user_code import Call
from tensorbake.user_code.imports import Code, home_of, survey
from tensorbake.user_code.libraries import is_software
from tensorbake.user_code.reads import Read

if TYPE_CHECKING:
    from tensorbake.user_code.script import Script

T = TypeVar("T")
# A callback that calls the function, whose `args` are bound, and checks and converts its result.
Use = Callable[[Callable[..., Any]], T]


class WrongResult(Exception):
    """A function returned the wrong kind of value. The message completes "the function must …"."""


class UserFunction:
    """A user's function, whose script is imported at the first call in each process.

    Planning can use `code` without importing the script.
    """

    def __init__(
        self,
        call: Call,
        takes: Sequence[str],
        keywords: Sequence[str] = (),
        with_digests: bool = True,
    ) -> None:
        """`takes` says in words what each positional argument is."""
        self.call = call
        self._takes, self._keywords, self._with_digests = takes, keywords, with_digests
        self._script: Script | None = None
        self._function: Callable[..., Any]
        self._calls = self._taken = 0

    @functools.cached_property
    def code(self) -> Code:
        return survey(self.call.function, self.call.dependencies)

    @property
    def identity(self) -> object:
        return self.call.key, self.code.identity

    @property
    def written(self) -> set[bytes]:
        return self._script.observer.written if self._script else set()

    def reads(self, start: int = 0) -> list[Read]:
        """The script's reads in this process, except for the files that `code` already covers."""
        reads, files = self._script.observer.reads[start:] if self._script else [], self.code.files
        return [
            read
            for read in reads
            if not read.is_content or os.path.realpath(os.fsdecode(read.path)) not in files
        ]

    def new_reads(self) -> list[Read]:
        """The `reads` that were added since the last call of this method."""
        start, self._taken = self._taken, len(self._script.observer.reads) if self._script else 0
        return self.reads(start) if start < self._taken else []

    def check_reads(self) -> None:
        """Raise Unrepeatable if a file that was read has changed. Use this after the last `run`."""
        if self._script:
            self._script.observer.check_all()

    def run(
        self,
        use: Use[T],
        subject: str,
        given: str = "",
        guard: Callable[[str], None] | None = None,
    ) -> T:
        """Call the function through `use`. Raises FunctionFailure if `subject` may be the cause.

        `given` is the file that the function is given, or a folder with a final `/`. Reading it is
        not recorded. `guard` is called with each path that is about to be written.
        """
        script = self._script
        if not (script and script.process == os.getpid()):
            script = self._load()
        args = self.call.args and copy.deepcopy(self.call.args)  # A function may change them.
        function = functools.partial(self._function, **args)
        now_running(self.call.function)
        failure: BaseException | None = None
        with script.running(given, guard):
            try:
                result = use(function)
            except (Exception, SystemExit) as error:
                failure = error
        now_running("")
        if failure is None:
            return result
        if isinstance(failure, WrongResult):
            raise UserError(f"{subject}: {self.call.function} must {failure}")
        raise_if_exhausted(failure)
        cause = f"{self._describe(failure, given, subject)} (in {self.call.name})"
        # Import and OS errors are not the image's fault and may be temporary, so they must not
        # cause the image to be skipped.
        if isinstance(failure, ImportError) or getattr(failure, "errno", None):
            raise UserError(f"{subject}: {cause}")
        raise FunctionFailure(cause)

    def run_or_stop(self, use: Use[T], subject: str, **options: Any) -> T:
        """Like `run`, but a failure always stops the job, and never counts as a bad sample."""
        try:
            return self.run(use, subject, **options)
        except FunctionFailure as cause:
            raise UserError(f"{subject}: {cause}") from None

    def repeatably(
        self, attempt: Callable[[], T], subject: str, value_of: Callable[[T], object] = repr
    ) -> T:
        """Call `attempt`. Calls 1, 2, 4, 8… are made twice, to detect randomness at little cost."""
        result = attempt()
        self._calls += 1
        if self._calls.bit_count() == 1 and value_of(result) != value_of(attempt()):
            raise Unrepeatable(
                f"{subject}: {self.call.function} gave two different results for this "
                "image. Remove or seed what is random in it, and keep no state between calls."
            )
        return result

    def _load(self) -> "Script":
        import inspect

        from tensorbake.user_code.script import script_of

        name = self.call.function
        script = script_of(self.call, self.code, self._with_digests)
        now_running(f"the import of {script.name}")
        try:
            with script.running():
                found = script.find(name.rpartition(":")[2])
        except Unrepeatable:
            raise
        except (Exception, SystemExit) as error:
            raise_if_exhausted(error)
            exits = isinstance(error, SystemExit)
            hint = ' Put its main code under `if __name__ == "__main__":`.' if exits else ""
            raise UserError(f"{name} cannot be loaded: {self._describe(error)}.{hint}") from None
        if not callable(found):
            raise UserError(f"{name} is a `{type(found).__name__}`, which cannot be called")
        keywords = dict.fromkeys(self._keywords)
        with contextlib.suppress(ValueError):  # Some built-in functions have no signature.
            try:
                inspect.signature(found).bind(*self._takes, **keywords, **self.call.args)
            except TypeError as error:
                takes = ", ".join([*self._takes, *(f"`{word}`" for word in keywords)])
                raise UserError(f"{name} does not take {takes} and these `args`: {error}") from None
        self._script, self._function, self._taken = script, found, 0
        return script

    def _describe(self, error: BaseException, given: str = "", subject: str = "") -> str:
        """Describe the error, with the innermost line of the user's code in its traceback.

        The text may go into `skipped.jsonl`, so it holds nothing that differs between two clean
        builds.
        """
        import tempfile

        places = [(f.filename, f.lineno) for f in traceback.extract_tb(error.__traceback__)]
        if isinstance(error, SyntaxError) and error.filename:
            places.append((error.filename, error.lineno))
        own = [
            (file, line)
            for file, line in places
            if os.path.realpath(file) in self.code.files
            or (os.path.isfile(file) and not is_software(file))
        ]
        where = f"{os.path.basename(own[-1][0])}, line {own[-1][1]}" if own else self.call.name
        text = error.msg if isinstance(error, SyntaxError) else str(error)
        folders = [given if given.endswith("/") else given.removesuffix(subject)] * bool(given)
        folders += [f"{folder}/" for folder in home_of(self.call.function)[1] if folder != "/"]
        for folder in sorted(folders, key=len, reverse=True):
            text = text.replace(folder, "" if folder.endswith("/") else subject)
        text = re.sub(rf" at 0x[0-9a-f]+|{re.escape(tempfile.gettempdir())}/tmp\w+", "", text)
        text = " ".join(text.encode(errors="backslashreplace").decode().split())
        return f"{where}: {type(error).__name__}: {text:.300}".rstrip(": ")


def describe_value(value: object) -> str:
    """For a message about a result of the wrong kind."""
    is_plain = value is None or isinstance(value, str | int | float | tuple)
    text = repr(value) if is_plain else ""
    return text if 0 < len(text) <= 60 and "\n" not in text else f"a `{type(value).__name__}`"
