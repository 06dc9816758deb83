"""Make a job's file *missing* to Snakemake whenever it no longer tells the truth."""

import os
from collections import defaultdict
from collections.abc import Callable
from pathlib import Path

from tensorbake.builder.state import State


class Generations:
    """Names jobs `<stage>/<fingerprint>-<generation>`, and remembers which must run.

    A fingerprint covers a job's inputs, but outputs can change behind its back. So a file that
    exists and is no longer true is passed over for the next generation, which does not exist.
    """

    def __init__(self, state: State) -> None:
        self._state = state
        self._present: dict[str, dict[str, list[int]]] = {}
        self.stale: set[str] = set()

    def job(self, stage: str, fingerprint: str, is_true: Callable[[str], bool]) -> str:
        fingerprint = fingerprint[:24]
        if stage not in self._present:
            self._present[stage] = _generations_in(self._state.file(stage))
        generations = self._present[stage].get(fingerprint)
        newest = max(generations) if generations else -1
        job = f"{stage}/{fingerprint}-{newest}"
        if newest < 0 or not is_true(job):
            job = f"{stage}/{fingerprint}-{newest + 1}"
            self.stale.add(job)
        return job


def _generations_in(folder: Path) -> dict[str, list[int]]:
    found = defaultdict(list)
    for name in os.listdir(folder) if folder.is_dir() else []:
        fingerprint, _, generation = name.partition("-")
        if generation.isdecimal():
            found[fingerprint].append(int(generation))
    return found
