from tensorbake.jobs.make_demo import make_demo
from tensorbake.jobs.harness import run_job

run_job(make_demo)
