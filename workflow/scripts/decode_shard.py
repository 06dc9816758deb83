from tensorbake.jobs.decode_shard import decode_shard
from tensorbake.jobs.harness import run_job

run_job(decode_shard)
