"""Time whole commands."""

import mmap
import os
import platform
import statistics
import subprocess
import sys
import time
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import NamedTuple

ROOT = Path(__file__).resolve().parents[1]
SNAKEMAKE = Path(sys.executable).with_name("snakemake")
Command = Sequence[str | Path]


class Timing(NamedTuple):
    seconds: float
    cpu_seconds: float
    peak_mb: float  # of the largest single process


def bake(target: str, *words: str) -> Command:
    return [SNAKEMAKE, target, "-s", ROOT / "Snakefile", "--cores", "32", *words]


def timed(command: Command, folder: Path) -> Timing:
    os.sync()  # so that no command pays for writing back an earlier one's files
    log = folder / "last.log"
    with log.open("w") as file:
        start = time.perf_counter()
        process = subprocess.Popen(command, cwd=folder, stdout=file, stderr=file)
        _, status, usage = os.wait4(process.pid, 0)
        seconds = time.perf_counter() - start
    if status:
        sys.exit(f"{' '.join(map(str, command))} failed:\n{log.read_text()[-3000:]}")
    return Timing(seconds, usage.ru_utime + usage.ru_stime, usage.ru_maxrss * 1024 / 1e6)


def touch_memory(size: int) -> None:
    """A virtual machine hands idle memory back to its host, and pays to touch it again. Without
    this, a command's time would depend on how much the one before it had just freed."""
    free = os.sysconf("SC_AVPHYS_PAGES") * mmap.PAGESIZE
    flags = mmap.MAP_PRIVATE | mmap.MAP_ANONYMOUS | mmap.MAP_POPULATE
    # In another process, as every later command would inherit this one's peak memory.
    program = f"import mmap; mmap.mmap(-1, {min(size, free * 9 // 10)}, {flags})"
    subprocess.run([sys.executable, "-c", program], check=True)


def shard_job_spans(state: Path) -> dict[str, tuple[float, float]]:
    """A job's empty log is made when it starts, and its own file when it ends."""
    logs = [log for stage in ("pixels", "receipts") for log in state.glob(f"run/logs/{stage}/*")]
    jobs = {f"{log.parent.name}/{log.stem}": log for log in logs}
    return {job: (log.stat().st_mtime, (state / job).stat().st_mtime) for job, log in jobs.items()}


def covered(spans: Iterable[tuple[float, float]]) -> float:
    total = reached = 0.0
    for begin, stop in sorted(spans):
        total += max(0, stop - max(begin, reached))
        reached = max(reached, stop)
    return total


def median(timings: Sequence[Timing]) -> Timing:
    return Timing(*map(statistics.median, zip(*timings, strict=True)))


def machine() -> str:
    info = Path("/proc/cpuinfo").read_text().splitlines()
    names = [line.partition(": ")[2] for line in info if line.startswith("model name")]
    cores = len(os.sched_getaffinity(0))
    return (
        f"{cores} cores of {(names or [platform.machine()])[0]}, Python {platform.python_version()}"
    )
