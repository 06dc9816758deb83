# Snakemake applies this on every run, under any other profile.
rerun-incomplete: true # resume after a kill without being asked
nolock: true # its lock outlives a kill; tensorbake takes an flock on each target
rerun-triggers: [mtime] # a job's file name already covers its code, settings and inputs
scheduler: greedy # the jobs are alike, so a solver would only cost time
