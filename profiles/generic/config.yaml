# snakemake imagenet_val_bin --profile profiles/generic
# For any scheduler with a submit command. This one is for PBS; others are, for example:
#   LSF          bsub -n {threads} -R 'span[hosts=1]' -M {resources.mem_mb}MB -W {resources.runtime}
#   Grid Engine  qsub -terse -V -cwd -pe smp {threads} -l h_rt=0:{resources.runtime}:0
__use_yte__: true
__definitions__:
  - from tensorbake.driver.job_status import cancel_command, status_command
executor: cluster-generic
cluster-generic-submit-cmd: >-
  qsub -V -l select=1:ncpus={threads}:mem={resources.mem_mb}mb -l walltime=0:{resources.runtime}:0
# It asks PBS, Grid Engine or LSF, and so notices a job that the scheduler kills. For another
# scheduler, give a command that takes a job's id and prints running, success or failed.
cluster-generic-status-cmd: ?status_command()
cluster-generic-cancel-cmd: ?cancel_command() # qdel, or bkill under LSF
jobs: 100
local-cores: 2
retries: 2 # each attempt doubles the memory, and adds time
latency-wait: 60 # for NFS to show another node's files
