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

# A quoted placeholder loses its quotes, as its path gets those that it needs.
PLACEHOLDER = re.compile(r"""(["']?)\{(outputs|input_list|inputs(?:\.([\w.-]+))?)\}\1""")


def kind_of(runner: RunnerKeys) -> str:
    return "onnx" if runner.onnx else "command" if runner.command else "function"


def code_of(runner: RunnerKeys, weights: list[str]) -> Code:
    """The files that can be foreseen to decide its outputs. `weights` lie beside an ONNX file."""
    model = Path(os.path.expanduser(runner.onnx or ""))
    files = [str(model), *(str(model.parent / name) for name in weights)] if runner.onnx else []
    return survey(runner.python, (*files, *runner.dependencies))


def named_files(command: str) -> list[str]:
    """The files among its words, which count as read even if `depends` forgets them."""
    words = re.split(r"""[\s=;|&<>(),:"']+""", command)
    with contextlib.suppress(ValueError):
        words += shlex.split(command)
    paths = sorted({os.path.abspath(os.path.expanduser(word)) for word in words})
    return [path for path in paths if os.path.isfile(path) and not is_software(path)]


def identity_of(runner: RunnerKeys, code: Code, has_conda: bool) -> object:
    """Under conda the jobs' libraries are not ours to see."""
    if runner.onnx:
        version = None if has_conda else installed("onnxruntime")
        return sorted(code.files.values()), repr(runner.providers), version
    if runner.call:
        return runner.call.key, code.identity
    # Without `depends`, nothing says that the same text runs the same model in another project.
    return runner.command, code.identity if runner.depends else os.getcwdb()
