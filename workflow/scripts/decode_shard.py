from tensorbake.builder.jobs.start import start

start("decode_shard")
