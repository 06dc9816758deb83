from tensorbake.builder.jobs.start import start

start("publish_target")
