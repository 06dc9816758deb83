from tensorbake.builder.jobs.harness import run_job

run_job("emit_shard", ["numpy"])
