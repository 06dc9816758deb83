"""Set a job's process up, before any library is imported and reads its settings."""

import contextlib
import ctypes
import gc
import importlib
import os
from typing import NoReturn

M_TRIM_THRESHOLD, M_MMAP_THRESHOLD = -1, -3


def start(rule: str) -> NoReturn:
    """Run the function `rule` of the module of that name."""
    # The job spreads its own work; a library's pool would only compete with it.
    for variable in ("OMP", "OPENBLAS", "MKL"):
        os.environ[f"{variable}_NUM_THREADS"] = "1"
    os.environ["OPENCV_FOR_THREADS_NUM"] = "1"
    # Keep freed image buffers, so that the next image does not fault its pages in afresh.
    with contextlib.suppress(AttributeError):
        mallopt = ctypes.CDLL(None).mallopt
        mallopt(M_MMAP_THRESHOLD, 32 << 20)
        mallopt(M_TRIM_THRESHOLD, 64 << 20)
    # Modules and records hold no garbage, and searching them would take a tenth of the time.
    gc.disable()
    from tensorbake.builder.jobs.harness import run_job

    work = getattr(importlib.import_module(f"{__package__}.{rule}"), rule)
    gc.freeze()
    gc.set_threshold(700, 10, 1000)
    gc.enable()
    run_job(work)
