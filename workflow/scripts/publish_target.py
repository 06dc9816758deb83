from tensorbake.builder.jobs.harness import run_job
from tensorbake.builder.jobs.publish_target import publish_target

run_job(publish_target)
