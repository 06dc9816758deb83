from tensorbake.jobs.harness import run_job
from tensorbake.jobs.publish_target import publish_target

run_job(publish_target)
