from tensorbake.jobs.harness import run_job
from tensorbake.jobs.screen_samples import screen_samples

run_job(screen_samples)
