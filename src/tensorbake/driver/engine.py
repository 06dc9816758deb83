"""Everything that reads Snakemake's objects.

Two things have no public interface: taking Ctrl-C between the scheduler's steps, and ending without
waiting for its timers. Each looks for the internal that it needs, and can do without it.
"""

import re
import threading
from collections.abc import Callable
from pathlib import Path
from typing import Any

from tensorbake.driver.machine import usable_cores, usable_memory_mb

SECONDS_BETWEEN_LOOKS = 0.1


class Engine:
    """Wraps the Snakefile's `workflow`."""

    def __init__(self, workflow: Any) -> None:
        self._workflow = workflow
        # A module's hooks never run. This can be told only while its Snakefile is being read.
        self.is_module = not workflow.modifier.is_main_snakefile()

    @property
    def is_driver(self) -> bool:
        """False where a cluster job reads the Snakefile again."""
        return bool(self._workflow.is_main_process)

    @property
    def config_files(self) -> list[Path]:
        """Those that were named on the command line, unless they are another workflow's."""
        files = [] if self.is_module else self._workflow.config_settings.configfiles
        return [Path(path) for path in files]

    @property
    def config_entries(self) -> list[str]:
        """Those of `--config`, as they were typed."""
        entries = [] if self.is_module else self._workflow.config_settings.config_args
        return [entry for entry in entries or [] if re.match(r"[\w-]+=", entry)]

    @property
    def requested(self) -> set[str] | None:
        """The rules that were named on the command line, unless they are another workflow's."""
        return None if self.is_module else set(self._workflow.dag_settings.targets)

    @property
    def builds(self) -> bool:
        """False for a dry run, `--dag`, `--summary`, `--report` and the like."""
        workflow = self._workflow
        return workflow.executor_plugin is not None and not (workflow.dryrun or workflow.touch)

    @property
    def only_describes(self) -> bool:
        """True for `--report`, `--dag`, `--summary` and the like, which have no executor."""
        return self.is_driver and self._workflow.executor_plugin is None

    @property
    def runs_hooks(self) -> bool:
        return not self.is_module and not self._workflow.execution_settings.no_hooks

    @property
    def is_quiet(self) -> bool:
        quiet = self._workflow.output_settings.quiet or ()
        return any(level.name in ("ALL", "PROGRESS") for level in quiet)

    @property
    def uses_conda(self) -> bool:
        methods = self._workflow.deployment_settings.deployment_method
        return any(method.name == "CONDA" for method in methods)

    @property
    def _scheduler(self) -> object:
        return getattr(self._workflow, "scheduler", None)

    def fit_to_machine(self) -> int | None:
        """Cap local jobs at the real cores and memory. Returns the cores, or None on a cluster."""
        workflow = self._workflow
        if not workflow.local_exec:
            return None
        cores = min(workflow.resource_settings.cores or usable_cores(), usable_cores())
        if self.builds and not self.is_module:
            workflow.register_resource("_cores", cores)
            if workflow.global_resources.get("mem_mb").value is None:
                workflow.register_resource("mem_mb", usable_memory_mb())
        return cores

    def interrupt_when(self, is_interrupted: Callable[[], bool]) -> bool:
        """Raise KeyboardInterrupt where the scheduler waits, so that it cancels every job.

        False for a Snakemake that waits in another way.
        """
        open_jobs = getattr(self._scheduler, "_open_jobs", None)
        if not isinstance(open_jobs, threading.Semaphore):
            return False
        acquire = open_jobs.acquire

        def wait() -> bool:
            while True:
                acquired = acquire(timeout=SECONDS_BETWEEN_LOOKS)
                if is_interrupted():
                    raise KeyboardInterrupt
                if acquired:
                    return True

        vars(open_jobs)["acquire"] = wait
        return True

    def cancel_timers(self) -> None:
        """The scheduler's last reminders to itself would keep the process alive for a second."""
        for thread in threading.enumerate():
            if isinstance(thread, threading.Timer):
                owner = getattr(thread.function, "__module__", None)
                if owner == type(self._scheduler).__module__:
                    thread.cancel()
