from tensorbake.builder.jobs.emit_shard import emit_shard
from tensorbake.builder.jobs.harness import run_job

run_job(emit_shard)
