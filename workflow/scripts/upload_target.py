from tensorbake.builder.jobs.harness import run_job

run_job("upload_target")
