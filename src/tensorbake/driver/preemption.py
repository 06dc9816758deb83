"""Have Snakemake retry a job that Slurm has preempted and will not requeue.

Snakemake's Slurm plugin waits for every preempted job to be requeued. Under `PreemptMode=CANCEL`
none ever is, and the run would hang. This wraps the plugin's status query, and does nothing if the
plugin lacks that function.
"""

import subprocess
import sys
from typing import Any

SECONDS_FOR_AN_ANSWER = 60


def retry_preempted_jobs() -> None:
    plugin = sys.modules.get("snakemake_executor_plugin_slurm")
    if not (query := getattr(plugin, "query_job_status", None)):
        return

    async def corrected(*arguments: Any, **keywords: Any) -> Any:
        answer = await query(*arguments, **keywords)
        states = answer[0] if isinstance(answer, tuple) and isinstance(answer[0], dict) else {}
        if preempted := {job for job, state in states.items() if state == "PREEMPTED"}:
            states.update(dict.fromkeys(_not_queued(preempted), "CANCELLED"))
        return answer

    vars(plugin)["query_job_status"] = corrected


def _not_queued(jobs: set[str]) -> set[str]:
    command = ["squeue", "--me", "--all", "--noheader", "--format=%i"]
    try:
        return jobs.difference(
            subprocess.check_output(command, text=True, timeout=SECONDS_FOR_AN_ANSWER).split()
        )
    except (OSError, subprocess.SubprocessError):
        return set()
