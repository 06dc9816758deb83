"""One run at a time on a target. The kernel drops an `flock` with its process, even on a kill."""

import contextlib
import fcntl
import os
import time

from tensorbake.builder.state import State
from tensorbake.errors import UserError

SECONDS_FOR_A_KILLED_DRIVER = 1
SECONDS_FOR_ITS_JOBS = 120


class _NoLocks(Exception):
    pass


def lock_target(state: State) -> bool:
    """Lock the target until this process ends. Returns False if the file system has no locks."""
    state.root.mkdir(parents=True, exist_ok=True)
    try:
        if _acquire(state, "driver.lock", fcntl.LOCK_EX, SECONDS_FOR_A_KILLED_DRIVER) is None:
            raise UserError(
                f"another run is building {state.root.name} in {state.root.parents[1]}. "
                "Wait for it, or set another `output_dir`."
            )
    except _NoLocks:
        state.run_id.unlink(missing_ok=True)
        return False
    # Jobs can outlive a killed driver. They stop when they see that their run is gone.
    state.run_id.unlink(missing_ok=True)
    descriptor = _acquire(state, "jobs.lock", fcntl.LOCK_EX, SECONDS_FOR_ITS_JOBS)
    if descriptor is None:
        raise UserError(f"jobs of an earlier run are still building {state.root.name}")
    os.close(descriptor)
    return True


def join_run(state: State) -> None:
    """Make the next driver wait until this job has ended."""
    with contextlib.suppress(_NoLocks):
        _acquire(state, "jobs.lock", fcntl.LOCK_SH, SECONDS_FOR_ITS_JOBS)


def _acquire(state: State, name: str, mode: int, patience: float) -> int | None:
    descriptor = os.open(state.root / name, os.O_RDWR | os.O_CREAT, 0o666)
    deadline = time.monotonic() + patience
    while True:
        try:
            fcntl.flock(descriptor, mode | fcntl.LOCK_NB)
            return descriptor
        except BlockingIOError:
            if time.monotonic() > deadline:
                os.close(descriptor)
                return None
            time.sleep(0.05)
        except OSError:  # File systems without locks report that with various error numbers.
            os.close(descriptor)
            raise _NoLocks from None
