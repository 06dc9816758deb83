from tensorbake.builder.jobs.start import start

start("emit_shard")
