"""One reading of the Snakefile. Its rules ask this object for everything."""

import atexit
import contextlib
import gc
import importlib.util
import os
import re
import shlex
import sys
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from tensorbake.builder.locks import lock_target
from tensorbake.builder.plan.cards import deal_cards
from tensorbake.builder.plan.disk import check_fit
from tensorbake.builder.plan.explain import closing_remarks, explain, opening_remarks
from tensorbake.builder.plan.staging import stage
from tensorbake.builder.plan.staleness import Plan, make_plan
from tensorbake.builder.records import Build, Card
from tensorbake.builder.state import STATE_FOLDER, State
from tensorbake.config.loading import find_target, load_config, read_config_file
from tensorbake.driver.console import Quiet, reporting_mistakes, say
from tensorbake.driver.engine import Engine
from tensorbake.driver.interruption import Interruption
from tensorbake.driver.summary import job_errors, summary
from tensorbake.errors import UserError
from tensorbake.imaging import native
from tensorbake.support.digests import digest
from tensorbake.support.files import read_record
from tensorbake.support.installation import environment_file, workflow_root

MOST_ERRORS = 5


class Session:
    def __init__(self, workflow: Any, config: Mapping[str, Any]) -> None:
        gc.freeze()  # walking Snakemake's modules, above all at exit, costs 0.4 s
        self.engine = Engine(workflow)
        self._plans: dict[str, Plan] = {}
        self._builds: dict[str, Build] = {}
        self._locked: set[str] = set()
        self._staged: list[Plan] = []
        self._progress: Any = None
        self._interruption = Interruption()
        with reporting_mistakes():
            for path in self.engine.config_files:
                read_config_file(path)  # for the mistakes that Snakemake lets pass
            self.config = load_config(config)
            self.state = _plain_path(os.path.join(self.config.output_dir, STATE_FOLDER))

    def goals(self, *targets: str) -> list[str]:
        """The files that stand for finished targets. Only those that are asked for are planned."""
        if not self.engine.is_driver:
            return []
        return [f"{self.state}/{name}/{job}" for name in targets for job in self.plan(name).goals]

    def plan(self, target: str) -> Plan:
        if target not in self._plans:
            with reporting_mistakes():
                self._plans[target] = self._make_plan(target)
                if self.engine.builds:
                    if self.config.check_disk:
                        check_fit(self._plans.values())
                    if not self.engine.runs_hooks:
                        self._stage(self._plans[target])
                        atexit.register(self.finish)
        return self._plans[target]

    def previews(self, *targets: str) -> list[str]:
        """Contact sheets for `--report`. It runs no job, so they are drawn here."""
        if not self.engine.writes_report:
            return []
        from tensorbake.tools.preview import draw_preview

        paths = [f"{self.state}/{name}/preview.png" for name in targets]
        with reporting_mistakes():
            for name, path in zip(targets, paths, strict=True):
                if (plan := self.plan(name)).stale:
                    raise UserError(f"{name} is not up to date. Build it before the report.")
                draw_preview(self.config, plan.resolved, Path(path))
        return paths

    def inputs(self, wildcards: Any) -> list[str]:
        return [f"{self.state}/{wildcards.target}/{job}" for job in self._card(wildcards).inputs]

    def threads(self, wildcards: Any) -> int:
        return self._card(wildcards).threads

    def mem_mb(self, wildcards: Any, attempt: int) -> int:
        return self._card(wildcards).mem_mb << (attempt - 1)

    def runtime(self, wildcards: Any, attempt: int) -> int:
        return self._card(wildcards).minutes * attempt

    def priority(self, wildcards: Any) -> int:
        return self._card(wildcards).priority

    def group(self, wildcards: Any) -> str | None:
        return self._card(wildcards).group

    def environment(self, wildcards: Any) -> str:
        return str(environment_file(self._card(wildcards).environment))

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

        with reporting_mistakes():
            for plan in self._plans.values():
                self._stage(plan)
        if self.engine.interrupt_when(lambda: self._interruption.happened):
            self._interruption.listen(plan.state for plan in self._staged)
        self.engine.filter_console(Quiet(self._staged, self._interruption))
        if not self.engine.is_quiet:
            self._progress = Progress(self._staged)
            self._progress.start()

    def finish(self) -> None:
        """For `onsuccess` and `onerror`."""
        self._interruption.stop_listening()
        self.engine.cancel_timers()
        if self._progress:
            self._progress.stop()
            self._progress = None
        plans, self._staged = self._staged, []
        for plan in plans:
            if plan.stale or any(plan.state.progress.glob("*")):
                say(plan.build.name, summary(plan))
        if self._interruption.happened:
            print("interrupted. Run the same command to resume.", file=sys.stderr)
            return
        for plan in plans:
            for message in job_errors(plan)[:MOST_ERRORS]:
                print(f"error: {message}", file=sys.stderr)

    def lock(self, target: str) -> None:
        if target not in self._locked:
            self._locked.add(target)
            if not lock_target(State.of_target(self.config.output_dir, target)):
                say(target, ["warning: this file system has no locks, so start one run at a time"])

    def _make_plan(self, target: str) -> Plan:
        engine = self.engine
        find_target(self.config, target)
        if engine.builds:
            self.lock(target)
        gc.disable()  # it would walk a million samples again and again, and find no cycle
        try:
            plan = make_plan(self.config, target, engine.uses_conda)
        finally:
            gc.enable()
        # Our profile does not reach a module, where a job runs again if its set of inputs changes.
        plan.build.cards = deal_cards(plan, engine.fit_to_machine(), always_wait=engine.is_module)
        lines = opening_remarks(plan)
        if plan.stale:
            lines += self._check_software(plan)
        else:
            lines += closing_remarks(plan)
        say(target, lines + (explain(plan) if not (plan.stale and engine.builds) else []))
        return plan

    def _check_software(self, plan: Plan) -> list[str]:
        needs_mmocr = plan.resolved.pipeline.environment != "core" and not self.engine.uses_conda
        if needs_mmocr and importlib.util.find_spec("mmocr") is None:
            message = "this pipeline runs through MMOCR, which is not installed. Add `--sdm conda`."
            if self.engine.builds:
                raise UserError(f"{plan.build.name}: {message}")
            return [f"warning: {message}"]
        if native.available():
            return []
        return [
            "on the slower path (same bytes): the C resampler is not built. "
            "Install a C compiler, then install tensorbake again."
        ]

    def _stage(self, plan: Plan) -> None:
        if not any(plan is staged for staged in self._staged):
            stage(plan)
            self._staged.append(plan)

    def _card(self, wildcards: Any) -> Card:
        target = wildcards.target
        with reporting_mistakes():
            if target not in self._builds:
                self._builds[target] = self._build(target)
            cards = self._builds[target].cards
            if wildcards.job not in cards:
                raise UserError(f"{wildcards.job} is not a job of {target} as it is now")
        return cards[wildcards.job]

    def _build(self, target: str) -> Build:
        if self.engine.is_driver:
            return self.plan(target).build
        build = read_record(State(Path(self.state, target)).build, Build)
        if build is None:
            raise UserError(f"the run that started this job of {target} has been replaced")
        return build


def _plain_path(path: str) -> str:
    """Snakemake reads braces as wildcards, and executors quote unevenly, so they get a link."""
    if re.fullmatch(r"[\w./][\w./-]*", path, re.ASCII):
        return path
    destination = os.path.abspath(path)
    link = Path(".snakemake", "tensorbake", digest(os.fsencode(destination))[:16])
    link.parent.mkdir(parents=True, exist_ok=True)
    with contextlib.suppress(FileExistsError):
        link.symlink_to(destination)
    return str(link)
