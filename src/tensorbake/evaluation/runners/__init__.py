"""The ways to run a model. Each module's `infer` yields the outputs of some input files."""

import os
import re
from pathlib import Path

from tensorbake.config.evaluations import Runner
from tensorbake.support.versions import installed
from tensorbake.user_code.imports import Code, survey

# A quoted placeholder loses its quotes, as its path gets those that it needs.
PLACEHOLDER = re.compile(r"""(["']?)\{(outputs|input_list|inputs(?:\.([\w.-]+))?)\}\1""")


def kind_of(runner: Runner) -> str:
    return "onnx" if runner.onnx else "command" if runner.command else "function"


def code_of(runner: Runner, weights: list[str]) -> Code:
    """The files that can be foreseen to decide its outputs. `weights` lie beside an ONNX file."""
    model = Path(os.path.expanduser(runner.onnx or ""))
    files = [str(model), *(str(model.parent / name) for name in weights)] if runner.onnx else []
    return survey(runner.python, (*files, *runner.dependencies))


def identity_of(runner: Runner, code: Code, has_conda: bool) -> object:
    """Under conda the jobs' libraries are not ours to see."""
    if runner.onnx:
        version = None if has_conda else installed("onnxruntime")
        return sorted(code.files.values()), repr(runner.providers), version
    return runner.command or (runner.call and runner.call.key), code.identity
