"""Everything that reads Snakemake's objects.

Three things have no public interface: handling Ctrl-C between the scheduler's steps, exiting
without waiting for its timers, and running on a node whose clock is behind. The code for each looks
for the internal that it needs, and does nothing if that is missing.
"""

import re
import threading
from collections.abc import Callable
from pathlib import Path
from typing import Any

from tensorbake.driver.machine import usable_cores, usable_memory_mb
from tensorbake.errors import UserError

SECONDS_BETWEEN_LOOKS = 0.1
NEEDS_SHARED_FILES = (
    "the jobs hand each other files that Snakemake does not know of, so they need a shared file "
    "system. Run on one machine or on a cluster that has one, without `--default-storage-provider` "
    "and with `input-output` in `--shared-fs-usage`. For object storage, set a dataset's `path` "
    "and a target's `upload` to URLs."
)


class Engine:
    """Wraps the Snakefile's `workflow`."""

    def __init__(self, workflow: Any) -> None:
        self._workflow = workflow
        # Hooks never run when the workflow is used as a module. Snakemake shows whether it is one
        # only while the Snakefile is being read.
        self.is_module = not workflow.modifier.is_main_snakefile()

    @property
    def is_driver(self) -> bool:
        """True in the main process, and False when a cluster job reads the Snakefile again."""
        return bool(self._workflow.is_main_process)

    @property
    def config_files(self) -> list[Path]:
        """The config files on the command line. Empty in a module, as they are the parent's."""
        files = [] if self.is_module else self._workflow.config_settings.configfiles
        return [Path(path) for path in files]

    @property
    def config_entries(self) -> list[str]:
        """The `--config` entries, as they were typed."""
        entries = [] if self.is_module else self._workflow.config_settings.config_args
        return [entry for entry in entries or [] if re.match(r"[\w-]+=", entry)]

    @property
    def requested(self) -> set[str] | None:
        """The rules named on the command line. None in a module, as they are the parent's."""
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
    def latency(self) -> float:
        """How many seconds another node's files may take to show."""
        workflow = self._workflow
        is_local = workflow.local_exec and not workflow.remote_exec
        return 0 if is_local else float(workflow.execution_settings.latency_wait)

    def require_shared_files(self) -> None:
        storage = self._workflow.storage_settings
        shared = {usage.name for usage in storage.shared_fs_usage}
        if storage.default_storage_provider or "INPUT_OUTPUT" not in shared:
            raise UserError(NEEDS_SHARED_FILES)

    def ignore_clock(self) -> None:
        """Turn off Snakemake's check, on a cluster node, that an output is newer than its input.

        A slow clock would fail that check. Nothing depends on the time, because the submitting
        process touches each output again.
        """

        async def accept(*arguments: object) -> None:
            pass

        if hasattr(dag := getattr(self._workflow, "dag", None), "check_output_mtime"):
            vars(dag)["check_output_mtime"] = accept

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

        Returns False if this version of Snakemake waits in another way.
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
        """Cancel the scheduler's timers, which would keep the process alive for another second."""
        for thread in threading.enumerate():
            if isinstance(thread, threading.Timer):
                owner = getattr(thread.function, "__module__", None)
                if owner == type(self._scheduler).__module__:
                    thread.cancel()
