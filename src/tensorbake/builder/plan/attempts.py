"""Name jobs so that Snakemake sees a job's file as *missing* whenever the job is stale.

A job is named `<stage>/<fingerprint>-<attempt>`. The fingerprint covers the job's inputs, but its
outputs can also change on disk. So if the job's file exists but is no longer valid, the job gets
the next attempt number, whose file does not exist.

No two runs give a stale job the same attempt number. So a cluster job that outlives its run can
never be mistaken for a job of the next run.
"""

import os
from collections.abc import Iterable
from typing import NamedTuple

from tensorbake.builder.state import STAGES, State
from tensorbake.support.files import read_record


class NamedJob(NamedTuple):
    name: str
    is_stale: bool


class Attempts:
    """The newest attempt of each job, from the files on disk when this object was created."""

    def __init__(self, state: State, stages: Iterable[str] = STAGES) -> None:
        self._least = read_record(state.runs, int) or 0
        self._newest: dict[str, int] = {}
        for stage in stages:
            folder = state.file(stage)
            for name in os.listdir(folder) if folder.is_dir() else []:
                fingerprint, _, attempt = name.partition("-")
                if attempt.isdecimal():
                    key = f"{stage}/{fingerprint}"
                    self._newest[key] = max(int(attempt), self._newest.get(key, 0))

    def existing(self, stage: str, fingerprint: str) -> str | None:
        key = _key(stage, fingerprint)
        return f"{key}-{self._newest[key]}" if key in self._newest else None

    def name(self, stage: str, fingerprint: str, is_valid: bool) -> NamedJob:
        """Name a job: after its `existing` file if that `is_valid`, or else as a new attempt."""
        if is_valid and (job := self.existing(stage, fingerprint)):
            return NamedJob(job, False)
        key = _key(stage, fingerprint)
        return NamedJob(f"{key}-{max(self._newest.get(key, -1) + 1, self._least)}", True)


def _key(stage: str, fingerprint: str) -> str:
    return f"{stage}/{fingerprint[:24]}"
