"""What a rule asks about its jobs. Each method is a function of the job's wildcards."""

import os
from collections.abc import Callable
from typing import Any

from tensorbake.builder.environments import environment_path
from tensorbake.builder.records import JobSpec
from tensorbake.driver.console import reporting_mistakes
from tensorbake.recipes.pipeline import CORE


class RuleStage:
    def __init__(
        self, name: str, state: str, find: Callable[[str, str], JobSpec], base: str = CORE
    ) -> None:
        """`find` gives the spec for a target and a job. A user's environment joins our `base`."""
        self.name, self._state, self._find, self._base = name, state, find, base
        self.file = os.path.join(state, "{target}", name, "{job}")
        self.log = os.path.join(state, "{target}", "run", "logs", name, "{job}.log")

    def needs(self, earlier: "RuleStage") -> Callable[[Any], list[str]]:
        """An input function: the files of `earlier`'s jobs that a job of this stage reads."""

        def inputs(wildcards: Any) -> list[str]:
            own = (job for job in self.spec(wildcards).inputs if job.startswith(f"{earlier.name}/"))
            return [f"{self._state}/{wildcards.target}/{job}" for job in own]

        return inputs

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
