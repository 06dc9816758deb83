from tensorbake.jobs.harness import run_job
from tensorbake.jobs.make_demo import make_demo

run_job(make_demo)
