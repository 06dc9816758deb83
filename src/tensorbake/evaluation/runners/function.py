"""Run a model through the user's function."""

import functools
from collections.abc import Callable, Iterator, Sequence
from typing import Any

from tensorbake.evaluation.job import EvaluationJob, Inferred
from tensorbake.evaluation.outputs import Outputs, as_outputs
from tensorbake.support.processes import working_on
from tensorbake.user_code.function import UserFunction


def infer(job: EvaluationJob, numbers: Sequence[int]) -> Iterator[Inferred]:
    assert job.runner.call
    function = UserFunction(job.runner.call, ["a dict of arrays"])
    job.check_code([function])
    for number in numbers:
        working_on(name := job.store.describe(number))
        arrays = job.inputs.arrays(job.inputs.files[number], job.build.inference.tensors)
        outputs = function.run_or_stop(functools.partial(_call, arrays), name)
        yield Inferred(number, outputs, function.new_reads())
    function.check_reads()


def _call(arrays: Outputs, predict: Callable[..., Any]) -> Outputs:
    return as_outputs(predict(arrays))
