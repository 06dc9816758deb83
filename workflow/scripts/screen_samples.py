from tensorbake.builder.jobs.harness import run_job
from tensorbake.builder.jobs.screen_samples import screen_samples

run_job(screen_samples)
