"""The status and cancel commands of `profiles/generic`, for PBS, Grid Engine and LSF.

Both get what the submit command printed, which may be a whole sentence. The status is running,
success or failed. A job that the scheduler no longer knows counts as a success: Snakemake then
checks its output.
"""

import os
import re
import shlex
import shutil
import subprocess
import sys
import sysconfig

RUNNING, SUCCESS, FAILED = "running", "success", "failed"
FORGOTTEN = re.compile(r"unknown job|job has finished|do not exist|not found", re.IGNORECASE)
SECONDS_FOR_AN_ANSWER = 60


def status_command() -> str | None:
    """The status command, or None without a known scheduler: Snakemake then uses marker files."""
    if shutil.which("qstat") or shutil.which("bjobs"):
        return f"{shlex.quote(sys.executable)} -P -m {__name__}"
    return None


def cancel_command() -> str:
    """The cancel command, which Snakemake requires to be one program without arguments."""
    folders = os.pathsep.join([sysconfig.get_path("scripts"), *os.get_exec_path()])
    return shutil.which("tensorbake-cancel-jobs", path=folders) or "qdel"


def cancel_jobs() -> None:
    if submitted := sys.argv[1:]:
        program = "bkill" if _is_lsf(submitted[0]) else "qdel"
        if not shutil.which(program):
            sys.exit(f"error: `{program}` is not installed. Set `cluster-generic-cancel-cmd`.")
        os.execvp(program, [program, *map(_job_id, submitted)])


def _job_id(submitted: str) -> str:
    found = re.search(r"\d[^\s<>]*", submitted)
    return found[0] if found else submitted


def _is_lsf(submitted: str) -> bool:
    return submitted.startswith("Job <") or not (shutil.which("qstat") or shutil.which("qdel"))


def job_status(submitted: str) -> str:
    job = _job_id(submitted)
    if _is_lsf(submitted):
        answer = _ask("bjobs", "-noheader", "-o", "stat", job)
        ended = {"DONE": SUCCESS, "EXIT": FAILED, "ZOMBI": FAILED}.get(answer.strip())
        return ended or (SUCCESS if FORGOTTEN.search(answer) else RUNNING)
    # PBS Pro needs -x for a job that has ended. Torque prints XML for it, and Grid Engine has -j.
    is_forgotten = False
    for options in (("-x", "-f"), ("-f",), ("-j",)):
        answer = _ask("qstat", *options, job)
        if state := re.search(r"job_state(?: = |>)(\w)", answer):
            if state[1] not in "FCX":
                return RUNNING
            code = re.search(r"exit_status(?: = |>)(-?\d+)", answer, re.IGNORECASE)
            return SUCCESS if code and int(code[1]) == 0 else FAILED
        if "job_number:" in answer:
            return FAILED if "error reason" in answer else RUNNING
        is_forgotten |= bool(FORGOTTEN.search(answer))
    # A scheduler that does not answer may recover, so assume that the job still runs.
    return SUCCESS if is_forgotten else RUNNING


def _ask(*command: str) -> str:
    try:
        done = subprocess.run(
            command, capture_output=True, errors="replace", timeout=SECONDS_FOR_AN_ANSWER
        )
    except (OSError, subprocess.TimeoutExpired):
        return ""
    return done.stdout + done.stderr


if __name__ == "__main__":
    print(job_status(sys.argv[1]))
