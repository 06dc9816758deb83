"""The ways to run a model. Each module's `infer` yields the outputs of some input files."""

import contextlib
import os
import re
import shlex
from pathlib import Path

from tensorbake.config.evaluations import RunnerKeys
from tensorbake.support.versions import installed
from tensorbake.user_code.imports import Code, survey
from tensorbake.user_code.libraries import is_software

# Quotes around a placeholder are dropped, because its path is quoted as needed.
PLACEHOLDER = re.compile(r"""(["']?)\{(outputs|input_list|inputs(?:\.([\w.-]+))?)\}\1""")


def kind_of(runner: RunnerKeys) -> str:
    return "onnx" if runner.onnx else "command" if runner.command else "function"


def code_of(runner: RunnerKeys, weights: list[str]) -> Code:
    """The files known in advance to decide a runner's outputs. `weights` are an ONNX file's."""
    model = Path(os.path.expanduser(runner.onnx or ""))
    files = [str(model), *(str(model.parent / name) for name in weights)] if runner.onnx else []
    return survey(runner.python, (*files, *runner.dependencies))


def named_files(command: str) -> list[str]:
    """The files that a command names, which count as read even if `depends` leaves them out."""
    words = re.split(r"""[\s=;|&<>(),:"']+""", command)
    with contextlib.suppress(ValueError):
        words += shlex.split(command)
    paths = sorted({os.path.abspath(os.path.expanduser(word)) for word in words})
    return [path for path in paths if os.path.isfile(path) and not is_software(path)]


def identity_of(runner: RunnerKeys, code: Code, has_conda: bool) -> object:
    """The runner's part of the cache key. Under conda, ONNX Runtime's version is not known."""
    if runner.onnx:
        version = None if has_conda else installed("onnxruntime")
        return sorted(code.files.values()), repr(runner.providers), version
    if runner.call:
        return runner.call.key, code.identity
    # Without `depends`, the same command may run another model in another project, so add the
    # folder.
    return runner.command, code.identity if runner.depends else os.getcwdb()
