"""The inputs and resources of the evaluation rules, and a run's summary of evaluations."""

import os
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any

from tensorbake.builder.plan.planner import Plan
from tensorbake.builder.plan.staging import new_run, set_back_future_times
from tensorbake.builder.records import Counters, JobSpec
from tensorbake.builder.state import State, flat
from tensorbake.config.loading import find_evaluation
from tensorbake.config.model import Config
from tensorbake.driver.console import reporting_mistakes, say
from tensorbake.driver.engine import Engine
from tensorbake.driver.stages import JobSpecs, RuleStage
from tensorbake.driver.summary import errors_in
from tensorbake.errors import UserError
from tensorbake.evaluation.fields import misses, summary_lines
from tensorbake.evaluation.plan import ENVIRONMENT, EvaluationPlan, plan_evaluation
from tensorbake.evaluation.records import BESIDE, REPORT, STAGES, EvaluationBuild, Scored
from tensorbake.support.files import read_record
from tensorbake.support.wording import counted


class Evaluations:
    def __init__(
        self,
        engine: Engine,
        config: Config,
        state: str,
        plan_target: Callable[[str], Plan],
        lock: Callable[[str], None],
    ) -> None:
        self._engine, self._config, self._state = engine, config, state
        self._plan_target, self._lock = plan_target, lock
        self._specs = JobSpecs(engine, state)
        self.plans: dict[str, EvaluationPlan] = {}
        self._staged: dict[str, EvaluationPlan] = {}

    def stage(self, name: str) -> RuleStage:
        return RuleStage(name, self._state, self._job, ENVIRONMENT)

    def goals(self, *names: str) -> list[str]:
        plans = list(map(self._plan, names)) if self._engine.is_driver else []
        return [
            f"{self._state}/{owner.build.name}/{job}"
            for plan in plans
            for owner in (plan.target, plan)
            for job in owner.goals
        ]

    def inputs(self, stage: RuleStage) -> Callable[[Any], list[str]]:
        return lambda wildcards: [f"{self._state}/{job}" for job in stage.spec(wildcards).inputs]

    def other_work(self, wildcards: Any) -> list[str]:
        """The last job of everything that the run was asked for.

        The `require` check waits for these, so that its failure does not leave other work undone.
        """
        if not self._engine.is_driver:
            return []
        config = self._config
        builds = (
            (name, self._plan_target(name).build.publish_job)
            if name in config.targets
            else (name, self._plan(name).build.score_job)
            for name in self._asked([*config.targets, *config.evaluations])
        )
        return [f"{self._state}/{name}/{job}" for name, job in builds]

    def resources(self, stage: RuleStage) -> dict[str, Callable[..., Any]]:
        """A function for each resource that any runner names, giving a job's value or None."""
        defaults = {"mem_mb": stage.mem_mb, "runtime": stage.runtime}

        def getter(key: str) -> Callable[..., Any]:
            def value(wildcards: Any, attempt: int) -> Any:
                given = self._config.evaluations[wildcards.target].all_resources
                # Snakemake must not get both `mem` and `mem_mb`.
                if key in given or key not in defaults or key.removesuffix("_mb") in given:
                    return given.get(key)
                return defaults[key](wildcards, attempt)

            return value

        named = (key for one in self._config.evaluations.values() for key in one.all_resources)
        return {key: getter(key) for key in (*defaults, *named)}

    def pages(self, *names: str) -> list[str]:
        """Draw each evaluation's report and its comparison with the first, for `--report`.

        They are drawn here because `--report` runs no job.
        """
        if not (self._engine.only_describes and names):
            return []
        from tensorbake.evaluation.finished import draw_page

        paths = []
        for plan in (plan for plan in map(self._plan, names) if plan.scored):
            others = map(self._plan, self._asked(self._config.evaluations))
            first = next((one for one in others if _can_compare(one, plan)), plan)
            beside = [f"{BESIDE}{first.build.name}.html"] * (first is not plan)
            scored = max(one.state.scores.stat().st_mtime_ns for one in (first, plan))
            for path in (Path(self._state, plan.build.name, "pages", n) for n in (REPORT, *beside)):
                try:
                    if not path.exists() or path.stat().st_mtime_ns < scored:
                        draw_page(path, lambda name: self.plans[name].build)
                    paths.append(str(path))
                except (UserError, OSError) as error:
                    say(plan.build.name, [f"warning: no {path.name}: {error}"])
        return paths

    def start(self) -> None:
        for name, plan in self.plans.items():
            if name not in self._staged:
                with new_run(plan.state, plan.build, ()):
                    self._staged[name] = plan

    def has_failed(self) -> bool:
        return any(errors_in(plan.state) for plan in self._staged.values())

    def finish(self) -> list[str]:
        """Print how each evaluation ended, and return their errors."""
        plans, self._staged, errors = self._staged, {}, []
        for name, plan in plans.items():
            scored = read_record(plan.state.file(plan.build.score_job), Scored)
            if not plan.scored:
                say(name, _summary(plan, scored) if scored else ["not finished"])
            # Check here too, as Snakemake starts no other `require` check once one has failed.
            missed = misses(plan.build.evaluation.require, scored.fields) if scored else []
            own = ["; ".join(missed)] * bool(missed) + errors_in(plan.state)
            errors += [f"{name}: {text}" for text in dict.fromkeys(own)]
        return errors

    def _asked(self, names: Iterable[str]) -> list[str]:
        """The requested names, in the order of `names`: Snakemake does not keep the typed order."""
        if (asked := self._engine.requested) is None:
            return []
        return [name for name in names if name in asked or not asked or "all" in asked]

    def _plan(self, name: str) -> EvaluationPlan:
        if name not in self.plans:
            engine, evaluation = self._engine, self._config.evaluations[name]
            target = self._plan_target(evaluation.target)
            with reporting_mistakes():
                if engine.builds:
                    self._lock(name)
                    set_back_future_times(State.of_target(self._config.output_dir, name), STAGES)
                plan = self.plans[name] = plan_evaluation(self._config, name, target)
                say(name, plan.notes + (plan.explain() if plan.scored or not engine.builds else []))
                if engine.builds and not engine.runs_hooks:
                    self.start()
        return self.plans[name]

    def _job(self, name: str, job: str) -> JobSpec:
        def build() -> EvaluationBuild:
            find_evaluation(self._config, name)
            return self._plan(name).build

        return self._specs.find(name, job, build)


def _can_compare(one: EvaluationPlan, other: EvaluationPlan) -> bool:
    kinds = [(own.build.evaluation.task, own.build.dataset) for own in (one, other)]
    return one.scored is not None and kinds[0] == kinds[1]


def _summary(plan: EvaluationPlan, scored: Scored) -> list[str]:
    state, build = plan.state, plan.build
    counters = (read_record(state.progress / flat(job), Counters) for job in build.shards)
    inferred = counted(sum(one.written for one in counters if one), "input file")
    work = "" if build.evaluation.runner.outputs else f"ran the model on {inferred}; "
    return [
        f"{work}the report is {os.path.join(build.folder, REPORT)}",
        *summary_lines(scored.fields),
    ]
