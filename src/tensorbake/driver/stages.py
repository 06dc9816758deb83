"""The inputs, resources and params of a rule's jobs, as functions of a job's wildcards."""

from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

from tensorbake.builder.environments import environment_path
from tensorbake.builder.records import JobSpec, Planned, RunJobs
from tensorbake.builder.state import State, attempt_of
from tensorbake.driver.console import reporting_mistakes
from tensorbake.driver.engine import Engine
from tensorbake.errors import UserError
from tensorbake.recipes.pipeline import CORE
from tensorbake.support.files import read_record
from tensorbake.support.mounts import wait_for


class JobSpecs:
    """Finds job specs. The submitting process plans them, and a cluster job reads that plan."""

    def __init__(self, engine: Engine, state: str) -> None:
        self._engine, self._state = engine, state
        self._jobs: dict[str, Mapping[str, JobSpec]] = {}

    def find(self, name: str, job: str, plan: Callable[[], Planned]) -> JobSpec:
        with reporting_mistakes():
            if name not in self._jobs:
                self._jobs[name] = plan().jobs if self._engine.is_driver else self._read(name, job)
            if job not in self._jobs[name]:
                raise UserError(f"{job} is not a job of {name} as it is now")
        return self._jobs[name][job]

    def _read(self, name: str, job: str) -> Mapping[str, JobSpec]:
        """Read the staged plan, waiting while this node still sees the previous run's, or none."""
        self._engine.ignore_clock()
        state = State(Path(self._state, name))

        def look() -> RunJobs | None:
            run = read_record(state.run_id, str) and read_record(state.build, RunJobs)
            is_over = (read_record(state.runs, int) or 0) > attempt_of(job) + 1
            return run if run and (job in run.jobs or is_over) else None

        return (wait_for(look, self._engine.latency) or RunJobs({})).jobs


class RuleStage:
    def __init__(
        self, name: str, state: str, find: Callable[[str, str], JobSpec], base: str = CORE
    ) -> None:
        """`find` gives the spec for a target and a job. `base` is merged into a user's env file."""
        self.name, self._state, self._find, self._base = name, state, find, base

    def needs(self, earlier: "RuleStage") -> Callable[[Any], list[str]]:
        """An input function: the files of `earlier`'s jobs that a job of this stage reads."""

        def inputs(wildcards: Any) -> list[str]:
            own = (job for job in self.spec(wildcards).inputs if job.startswith(f"{earlier.name}/"))
            return [f"{self._state}/{wildcards.target}/{job}" for job in own]

        return inputs

    def covers(self, wildcards: Any, output: Any) -> str:
        """A params function: the samples that the job covers, in words.

        It takes `output` so that Snakemake does not record its value. Otherwise a finished job
        would run again when its samples have only moved to other positions.
        """
        return self.spec(wildcards).covers

    def threads(self, wildcards: Any) -> int:
        return self.spec(wildcards).threads

    def mem_mb(self, wildcards: Any, attempt: int) -> int:
        return self.spec(wildcards).mem_mb << (attempt - 1)

    def runtime(self, wildcards: Any, attempt: int) -> int:
        return self.spec(wildcards).minutes * attempt

    def priority(self, wildcards: Any) -> int:
        return self.spec(wildcards).priority

    def group(self, wildcards: Any) -> str | None:
        return self.spec(wildcards).group

    def environment(self, wildcards: Any) -> str:
        with reporting_mistakes():
            return str(environment_path(self.spec(wildcards).environment, self._base))

    def spec(self, wildcards: Any) -> JobSpec:
        return self._find(wildcards.target, f"{self.name}/{wildcards.job}")
