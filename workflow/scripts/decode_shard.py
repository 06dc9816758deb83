from tensorbake.builder.jobs.harness import run_job

run_job("decode_shard", ["numpy"])
