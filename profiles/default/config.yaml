# Snakemake applies this on every run, under any other profile.
__use_yte__: true
__definitions__: [from importlib.util import find_spec]
rerun-incomplete: true # resume after a kill without being asked
nolock: true # its lock outlives a kill; tensorbake takes an flock on each target
rerun-triggers: mtime # a job's file name already covers its code, settings and inputs
scheduler: greedy # the jobs are alike, so a solver would only cost time
# A quiet console. Where tensorbake is not installed, the Snakefile says how to install it.
logger: ?"tensorbake" if find_spec("snakemake_logger_plugin_tensorbake") else None
