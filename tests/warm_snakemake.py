"""Run Snakemake's own `main` in a fresh fork of a process that has already imported it.

Its imports are half of a small run, and the suite makes hundreds. Nothing of tensorbake is loaded
beforehand, and `tensorbake run` still starts the usual way.
"""

import atexit
import multiprocessing
import os
import subprocess
import sys
import tempfile
from pathlib import Path

CONTEXT = multiprocessing.get_context("forkserver")
CONTEXT.set_forkserver_preload(
    [
        "snakemake.cli",
        "snakemake.workflow",
        "snakemake.executors.local",
        "snakemake.report.html_reporter",
        "smart_open",
        "pytest",
        __name__,
    ]
)


def run(command, folder):
    with tempfile.TemporaryDirectory() as scratch:
        logs = [Path(scratch, name) for name in ("out", "err")]
        arguments = list(map(str, command)), folder, dict(os.environ), logs
        (process := CONTEXT.Process(target=_serve, args=arguments)).start()
        process.join()
        texts = (log.read_text(errors="replace") for log in logs)
        return subprocess.CompletedProcess(command, process.exitcode, *texts)


def _serve(command, folder, environment, logs):
    from snakemake.cli import main

    for number, log in enumerate(logs, 1):
        os.dup2(os.open(log, os.O_WRONLY | os.O_CREAT | os.O_APPEND), number)
    os.chdir(folder)
    os.environ.clear()
    os.environ.update(environment)
    sys.argv = command
    try:
        main()
    finally:
        atexit._run_exitfuncs()  # A forked process would skip them.
