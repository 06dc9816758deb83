from tensorbake.builder.jobs.decode_shard import decode_shard
from tensorbake.builder.jobs.harness import run_job

run_job(decode_shard)
