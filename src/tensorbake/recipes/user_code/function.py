"""Call the function of a `python` step, and hold it to what a cache needs."""

from __future__ import annotations

import contextlib
import functools
import os
import re
import sys
import traceback
from collections.abc import Callable, Iterator
from typing import TYPE_CHECKING, Any

from tensorbake.errors import BadSample, Unrepeatable, UserError
from tensorbake.imaging import SourceImage
from tensorbake.recipes.user_code.imports import Code, survey
from tensorbake.recipes.user_code.libraries import is_installed
from tensorbake.steps.python import Python
from tensorbake.support.digests import stamp
from tensorbake.support.installation import PACKAGE

if TYPE_CHECKING:
    from numpy.typing import NDArray

# How torch, OpenCV and others say that an allocation failed.
OUT_OF_MEMORY = re.compile(r"(can't|cannot|failed to) allocate|(insufficient|out of) memory", re.I)
# Where each script went with `os.chdir`. Its functions share that, as it is imported only once.
_folders: dict[tuple[str, str], str] = {}


class UserFunction:
    def __init__(self, step: Python) -> None:
        self.step = step
        self._calls = 0
        self._modules: set[str] = set()

    @functools.cached_property
    def code(self) -> Code:
        return survey(self.step.function, self.step.dependencies)

    @functools.cached_property
    def function(self) -> Callable[..., Any]:
        import inspect

        from tensorbake.recipes.user_code.loading import load_function

        name, files = self.step.function, self.code.files
        self._modules = set(sys.modules)
        try:
            with self._in_own_folder(is_loaded=False):
                found: Callable[..., Any] = load_function(name, files)
        except (MemoryError, UserError):
            raise
        except (Exception, SystemExit) as error:
            exits = isinstance(error, SystemExit)
            hint = ' Put its main code under `if __name__ == "__main__":`.' if exits else ""
            raise UserError(f"{name} cannot be loaded: {self._describe(error)}.{hint}") from None
        if not callable(found):
            raise UserError(f"{name} is a `{type(found).__name__}`, which cannot be called")
        with contextlib.suppress(ValueError):  # Some built-in functions have no signature.
            try:
                inspect.signature(found).bind("image", **self.step.args)
            except TypeError as error:
                raise UserError(
                    f"{name} does not take an image and these `args`: {error}"
                ) from None
        return found

    def on_array(self, image: NDArray[Any], source: SourceImage) -> NDArray[Any]:
        return self._run(lambda: image.copy(order="C"), source)

    def on_file(self, source: SourceImage) -> NDArray[Any]:
        if self.step.takes == "bytes":
            return self._run(lambda: source.data, source)
        with _real_file(source) as path:
            return self._run(lambda: path, source)

    def _run(self, argument: Callable[[], object], source: SourceImage) -> NDArray[Any]:
        result = self._call(argument(), source)
        self._calls += 1
        # The 1st, 2nd, 4th, 8th… image is tried twice, which costs little and finds rare chance.
        if self._calls.bit_count() == 1:
            again = self._call(argument(), source)
            if (result.shape, result.tobytes()) != (again.shape, again.tobytes()):
                raise Unrepeatable(
                    f"{source.name}: {self.step.function} gave two different results for this "
                    "image. Remove or seed what is random in it, and keep no state between calls."
                )
        self._refuse_unseen_imports()
        return result

    def _call(self, argument: object, source: SourceImage) -> NDArray[Any]:
        import copy

        function = self.function
        try:
            with self._in_own_folder():
                returned = function(argument, **copy.deepcopy(self.step.args))
        except (Exception, SystemExit) as error:
            if isinstance(error, MemoryError) or OUT_OF_MEMORY.search(str(error)):
                raise MemoryError from None
            # These say nothing about the image and may pass, so they must not get it skipped.
            if isinstance(error, ImportError) or getattr(error, "errno", None):
                raise UserError(f"{source.name}: {self._describe(error)}") from None
            self._refuse_unseen_imports()
            raise BadSample(self._describe(error)) from None
        return self._as_array(returned, source)

    @contextlib.contextmanager
    def _in_own_folder(self, is_loaded: bool = True) -> Iterator[None]:
        """A script may change the working directory, and our own relative paths must not follow."""
        ours = os.getcwd()
        script = ours, self.step.function.rpartition(":")[0]
        if is_loaded and script in _folders:
            os.chdir(_folders[script])
        try:
            yield
        finally:
            if (theirs := os.getcwd()) != ours:
                _folders[script] = theirs
                os.chdir(ours)

    def _as_array(self, returned: object, source: SourceImage) -> NDArray[Any]:
        import numpy as np

        try:
            array = np.asarray(returned)
            problem = "" if array.dtype.kind in "buif" and array.size else "."
        except (TypeError, ValueError, RuntimeError) as error:
            problem = f": {error}"
        if problem:
            what = "None" if returned is None else f"a `{type(returned).__name__}`"
            raise UserError(
                f"{source.name}: {self.step.function} must return an array of numbers, with at "
                f"least one value, and returned {what}{problem}"
            )
        # A copy, as the function may reuse its buffer.
        return np.array(array, array.dtype.newbyteorder("<"), order="C")

    def _describe(self, error: BaseException) -> str:
        """The error, with the last line of the user's own that it passed through."""
        places = [(f.filename, f.lineno) for f in traceback.extract_tb(error.__traceback__)]
        if isinstance(error, SyntaxError) and error.filename:
            places.append((error.filename, error.lineno))
        own = [place for place in places if os.path.realpath(place[0]) in self.code.files]
        where = f"{os.path.basename(own[-1][0])}, line {own[-1][1]}" if own else self.step.function
        text = error.msg if isinstance(error, SyntaxError) else " ".join(str(error).split())
        return f"{where}: {type(error).__name__}: {text:.300}".rstrip(": ")

    def _refuse_unseen_imports(self) -> None:
        """An edit to a module that the survey missed would leave stale tensors behind."""
        if len(sys.modules) == len(self._modules):
            return
        for name in set(sys.modules) - self._modules:
            file = getattr(sys.modules[name], "__dict__", {}).get("__file__")
            if not isinstance(file, str) or is_installed(file) or not os.path.isfile(file):
                continue
            real = os.path.realpath(file)
            # torch writes the first when it is imported, and the second is the job's own script.
            is_generated = name.startswith(("_remote_module", "__mp_main__"))
            if not (real in self.code.files or real.startswith(f"{PACKAGE}/") or is_generated):
                raise UserError(
                    f"{self.step.function} imports {file} in a way that planning cannot see. Add "
                    "that file or its folder to the step's `depends`, so that an edit rebuilds."
                )
        self._modules = set(sys.modules)


@contextlib.contextmanager
def _real_file(source: SourceImage) -> Iterator[str]:
    if source.path is not None:
        try:
            yield os.path.abspath(source.path)
        finally:
            # The result is cached under the digest of the bytes that were read earlier.
            if source.stamp is not None and stamp(os.stat(source.path)) != source.stamp:
                raise UserError(
                    f"{source.path} changed during the run. Run the same command again."
                )
        return
    import tempfile

    with tempfile.TemporaryDirectory() as folder:
        path = os.path.join(folder, source.name)
        os.makedirs(os.path.dirname(path), exist_ok=True)
        with open(path, "wb") as file:
            file.write(source.data)
        yield path
