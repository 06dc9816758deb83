"""What an evaluation's jobs share: their plan, the target, and the runner's outputs."""

import functools
import os
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from tensorbake.builder.jobs.harness import BaseJob
from tensorbake.builder.state import State, flat
from tensorbake.evaluation.inputs import Inputs
from tensorbake.evaluation.outputs import Outputs
from tensorbake.evaluation.records import EvaluationBuild, EvaluationState
from tensorbake.evaluation.store import StoredOutputs
from tensorbake.support.digests import file_digest
from tensorbake.support.stamps import agree
from tensorbake.user_code.reads import Read, changed, stamp_at


class Inferred(NamedTuple):
    number: int  # of the input file
    outputs: Outputs
    reads: Sequence[Read] = ()  # what the runner has read since the previous file


class EvaluationJob(BaseJob[EvaluationBuild]):
    state: EvaluationState

    def __init__(self, state: State, name: str, threads: int) -> None:
        super().__init__(EvaluationState(state.root), name, threads, EvaluationBuild)
        self.runner = self.build.evaluation.runner
        self._stamps: dict[str, int] = {}

    @functools.cached_property
    def inputs(self) -> Inputs:
        return Inputs(Path(self.build.target_folder), self.build.class_names)

    @functools.cached_property
    def store(self) -> StoredOutputs:
        return StoredOutputs(self.inputs, self.build.inference, flat(self.name))

    def check_runner(self) -> None:
        """Raise Unrepeatable if the runner's files have changed since planning."""
        for path, digest in self.build.code_files.items():
            now, is_new = stamp_at(os.fsencode(path)), path not in self._stamps
            if not agree(self._stamps.setdefault(path, now), now) or (
                is_new and file_digest(path) != digest
            ):
                raise changed(path, "the runner")
