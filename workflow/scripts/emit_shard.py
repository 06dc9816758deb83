from tensorbake.jobs.emit_shard import emit_shard
from tensorbake.jobs.harness import run_job

run_job(emit_shard)
