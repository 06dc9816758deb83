from tensorbake.jobs.screen_samples import screen_samples
from tensorbake.jobs.harness import run_job

run_job(screen_samples)
