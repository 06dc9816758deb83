from tensorbake.builder.jobs.start import start

start("make_demo")
