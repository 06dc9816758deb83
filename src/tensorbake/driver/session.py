"""The `Session`, which is created when the Snakefile is read and which all its rules query."""

import atexit
import contextlib
import gc
import os
import re
import shlex
import sys
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from snakemake_logger_plugin_tensorbake import Console
from tensorbake.builder.locks import lock_target
from tensorbake.builder.plan.disk import check_fit
from tensorbake.builder.plan.planner import Execution, Plan, make_plan
from tensorbake.builder.plan.staging import set_back_future_times, stage
from tensorbake.builder.records import JobSpec
from tensorbake.builder.state import STATE_FOLDER, State
from tensorbake.config.loading import find_target, load_config
from tensorbake.config.reading import as_typed, read_settings
from tensorbake.driver.console import reporting_mistakes, say
from tensorbake.driver.engine import Engine
from tensorbake.driver.evaluations import Evaluations
from tensorbake.driver.interruption import Interruption
from tensorbake.driver.preemption import retry_preempted_jobs
from tensorbake.driver.stages import JobSpecs, RuleStage
from tensorbake.driver.summary import announce, job_errors, summary
from tensorbake.errors import UserError
from tensorbake.support.digests import digest
from tensorbake.support.installation import workflow_root


class Session:
    def __init__(self, workflow: Any, config: Mapping[str, Any]) -> None:
        gc.freeze()  # Collecting over Snakemake's modules, mostly at exit, would cost 0.4 s.
        self.engine = Engine(workflow)
        self._plans: dict[str, Plan] = {}
        self._locked: set[str] = set()
        self._staged: list[Plan] = []
        self._progress: Any = None
        self._interruption = Interruption()
        with reporting_mistakes():
            # Snakemake lets some mistakes pass, and takes a path such as `0412` for a number.
            typed = read_settings(self.engine.config_files, self.engine.config_entries)
            self.config = load_config(as_typed(config, typed))
            self.state = _plain_path(os.path.join(self.config.output_dir, STATE_FOLDER))
        self._specs = JobSpecs(self.engine, self.state)
        self.evaluations = Evaluations(
            self.engine, self.config, self.state, lambda name: self.plans(name)[0], self.lock
        )

    def stage(self, name: str) -> RuleStage:
        return RuleStage(name, self.state, self._job)

    def goals(self, *targets: str) -> list[str]:
        """The files that stand for finished targets. Only those that are asked for are planned."""
        plans = self.plans(*targets) if self.engine.is_driver else []
        return [f"{self.state}/{plan.build.name}/{job}" for plan in plans for job in plan.goals]

    def plans(self, *targets: str) -> list[Plan]:
        with reporting_mistakes():
            if new := [self._plan(name) for name in targets if name not in self._plans]:
                self._plans |= {plan.build.name: plan for plan in new}
                announce(new, self.engine.builds)
                if self.engine.builds and self.config.check_disk:
                    check_fit(self._plans.values())
                if self.engine.builds and not self.engine.runs_hooks:
                    self._stage(new)
                    atexit.register(self.finish)
        return [self._plans[name] for name in targets]

    def previews(self, *targets: str) -> list[str]:
        """Draw contact sheets of finished targets for `--report`, which runs no job itself."""
        if not self.engine.only_describes:
            return []
        from tensorbake.preview import draw_for_report

        paths = []
        for plan in (plan for plan in self.plans(*targets) if not plan.stale):
            path = Path(self.state, plan.build.name, "preview.png")
            published = plan.state.file(plan.build.publish_job)
            try:
                if not path.exists() or path.stat().st_mtime_ns < published.stat().st_mtime_ns:
                    draw_for_report(path)
                paths.append(str(path))
            except (UserError, OSError) as error:
                say(plan.build.name, [f"warning: no preview: {error}"])
        return paths

    def command(self, script: str) -> Any:
        """A params function: how a job starts `workflow/scripts/<script>.py`, quoted for bash."""

        def start(wildcards: Any) -> str:
            library = State(Path(self.state, wildcards.target)).library
            path = shlex.quote(str(workflow_root() / "workflow" / "scripts" / f"{script}.py"))
            if self.engine.uses_conda:
                return f"env PYTHONPATH={library} PYTHONNOUSERSITE=1 python {path}"
            return f"{shlex.quote(sys.executable)} {path}"

        return start

    def start(self) -> None:
        """For `onstart`, which a dry run and a run with nothing to do never reach."""
        from tensorbake.driver.progress import Progress

        plans, evaluations = list(self._plans.values()), list(self.evaluations.plans.values())
        with reporting_mistakes():
            self._stage(plans)
            self.evaluations.start()
        if self.engine.interrupt_when(lambda: self._interruption.happened):
            self._interruption.listen([*(p.state for p in plans), *(e.state for e in evaluations)])
        retry_preempted_jobs()
        Console.jobs_have_started = True
        Console.is_interrupted = lambda: self._interruption.happened
        Console.explains_failure = lambda: (
            any(map(job_errors, plans)) or self.evaluations.has_failed()
        )
        if not self.engine.is_quiet:
            self._progress = Progress(plans, evaluations)
            self._progress.start()

    def finish(self) -> None:
        """For `onsuccess` and `onerror`."""
        self._interruption.stop_listening()
        self.engine.cancel_timers()
        if self._progress:
            self._progress.stop()
            self._progress = None
        plans, self._staged = self._staged, []
        with reporting_mistakes():
            for plan in plans:
                if plan.has_work or any(plan.state.progress.glob("*")):
                    say(plan.build.name, summary(plan))
            errors = [message for plan in plans for message in job_errors(plan)]
            errors += self.evaluations.finish()
        lines = [f"error: {message}" for message in errors]
        if self._interruption.happened:
            lines = ["interrupted. Run the same command to resume."]
        if lines and self.engine.runs_hooks:
            # Print at exit, so that the cause comes after Snakemake's own failure messages.
            atexit.register(print, *lines, sep="\n", file=sys.stderr)
        elif lines:
            print(*lines, sep="\n", file=sys.stderr)

    def lock(self, target: str) -> None:
        if target not in self._locked:
            self._locked.add(target)
            if not lock_target(State.of_target(self.config.output_dir, target)):
                say(target, ["warning: this file system has no locks, so start one run at a time"])

    def _plan(self, target: str) -> Plan:
        engine = self.engine
        find_target(self.config, target)
        engine.require_shared_files()
        if engine.builds:
            self.lock(target)
            set_back_future_times(State.of_target(self.config.output_dir, target))
        # Our profile does not apply to a module, so there a job reruns if its set of inputs
        # changes.
        cores = engine.fit_to_machine()
        execution = Execution(cores, engine.uses_conda, engine.is_module, engine.latency)
        gc.disable()  # The collector would repeatedly walk every sample, and find no cycle.
        try:
            return make_plan(self.config, target, execution)
        finally:
            gc.enable()

    def _stage(self, plans: list[Plan]) -> None:
        for plan in plans:
            if not any(plan is staged for staged in self._staged):
                stage(plan)
                self._staged.append(plan)

    def _job(self, target: str, job: str) -> JobSpec:
        return self._specs.find(target, job, lambda: self.plans(target)[0].build)


def _plain_path(path: str) -> str:
    """The path, or a plainly named link to it if it has special characters.

    Snakemake reads braces as wildcards, and executors do not all quote paths.
    """
    if re.fullmatch(r"[\w./][\w./-]*", path, re.ASCII):
        return path
    destination = os.path.abspath(path)
    link = Path(".snakemake", "tensorbake", digest(os.fsencode(destination))[:16])
    link.parent.mkdir(parents=True, exist_ok=True)
    with contextlib.suppress(FileExistsError):
        link.symlink_to(destination)
    return str(link)
