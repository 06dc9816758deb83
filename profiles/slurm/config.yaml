# snakemake imagenet_val_bin --profile profiles/slurm
# Needs `pip install '.[cluster]'`, and the project, data and cache on a shared file system.
executor: slurm
jobs: 100
local-cores: 2
retries: 2 # each attempt doubles the memory, and adds time
latency-wait: 60 # for NFS to show another node's files
# default-resources:
#   slurm_account: my-account
#   slurm_partition: my-partition
