from tensorbake.jobs.publish_target import publish_target
from tensorbake.jobs.harness import run_job

run_job(publish_target)
