"""Run Snakemake's own `main` in a fresh fork of a process that has already imported it.

Its imports are half of a small run, and the suite makes hundreds. Nothing of tensorbake is loaded
beforehand. A run with an `env` starts the usual way, and so do the tests of installing.
"""

import atexit
import importlib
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

    def hand_over(program, words):
        """`tensorbake run` would start Snakemake anew, and so would forget itself."""
        for name in [name for name in sys.modules if name.partition(".")[0] == "tensorbake"]:
            del sys.modules[name]
        sys.argv = ["snakemake", *words[words.index("snakemake") + 1 :]]
        sys.exit(main())

    sys.argv = command
    try:
        if Path(command[0]).name == "tensorbake":
            os.execv = hand_over
            sys.exit(importlib.import_module("tensorbake.cli").main())
        main()
    finally:
        atexit._run_exitfuncs()  # A forked process would skip them.
