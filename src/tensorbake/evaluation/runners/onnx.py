"""Run an ONNX file with ONNX Runtime."""

import os
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from tensorbake.errors import UserError
from tensorbake.evaluation.job import EvaluationJob, Inferred
from tensorbake.evaluation.outputs import Outputs
from tensorbake.support.extras import import_extra
from tensorbake.support.processes import now_running, working_on

MAX_ROWS = 256  # A larger file, as of `batch_size: all`, goes through a free batch axis in parts.


def infer(job: EvaluationJob, numbers: Sequence[int]) -> Iterator[Inferred]:
    model, paired, inputs = str(job.runner.onnx), job.build.model_inputs, job.inputs
    job.check_runner()
    now_running(model)
    session = _load(model, job.runner.providers, job.threads)
    job.check_runner()
    is_free = all((one.shape or (None,))[0] is None for one in paired.values())
    for number in numbers:
        file, name = inputs.files[number], job.store.describe(number)
        working_on(name)
        feed = {}
        for tensor, array in inputs.arrays(file, paired).items():
            shape = paired[tensor].shape
            feed[paired[tensor].name] = array[0] if shape and len(shape) < array.ndim else array
        try:
            if is_free and file.rows > MAX_ROWS:
                slices = (slice(at, at + MAX_ROWS) for at in range(0, file.rows, MAX_ROWS))
                parts = [_run(session, {k: a[own] for k, a in feed.items()}) for own in slices]
                outputs = {key: np.concatenate([part[key] for part in parts]) for key in parts[0]}
            else:
                outputs = _run(session, feed)
        except Exception as error:  # ONNX Runtime's errors share no narrower class.
            raise UserError(f"{name}: {model} failed: {_one_line(error)}") from None
        yield Inferred(number, outputs)


def _load(model: str, providers: Any, threads: int) -> Any:
    runtime = import_extra("onnxruntime")
    providers = [providers] if isinstance(providers, str) else providers or ["CPUExecutionProvider"]
    wanted = providers if isinstance(providers, dict) else dict.fromkeys(providers)
    options = runtime.SessionOptions()
    if threads < (os.cpu_count() or 1):  # With all cores, let ONNX Runtime choose.
        options.intra_op_num_threads = threads
    usable = runtime.get_available_providers()
    if set(wanted) <= set(usable):
        try:
            session = runtime.InferenceSession(
                os.path.expanduser(model), options, [(k, own or {}) for k, own in wanted.items()]
            )
        except Exception as error:
            raise UserError(f"ONNX Runtime cannot load {model}: {_one_line(error)}") from None
        session.disable_fallback()
        usable = session.get_providers()
    # ONNX Runtime would fall back to the CPU, whose outputs would be taken for the provider's.
    if absent := [name for name in wanted if name not in usable]:
        raise UserError(f"ONNX Runtime cannot use {absent[0]} here, only {', '.join(usable)}")
    return session


def _run(session: Any, feed: Outputs) -> Outputs:
    pairs = zip(session.get_outputs(), session.run(None, feed), strict=True)
    found = {
        described.name: value
        for described, value in pairs
        if isinstance(value, np.ndarray) and value.dtype.kind in "uifb"
    }
    if not found:
        raise ValueError("it gives no tensor of numbers")
    return {"": found.popitem()[1]} if len(found) == 1 else found


def _one_line(error: Exception) -> str:
    return " ".join(str(error).split())[:1000]
