from tensorbake.builder.jobs.start import start

start("screen_samples")
