from tensorbake.builder.jobs.harness import run_job
from tensorbake.builder.jobs.make_demo import make_demo

run_job(make_demo)
