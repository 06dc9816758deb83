# Demo data, for a dataset whose path is not set.


rule make_demo:
    """Generate a dataset's demo archives, in the layout of the real ones."""
    output:
        archives="<bookkeeping>/{target}/demo/{job}",
    log:
        "<bookkeeping>/{target}/run/logs/demo/{job}.log",
    priority: generating.priority
    retries: 0
    localrule: True
    conda:
        "../../envs/core.yaml"
    resources:
        mem_mb=generating.mem_mb,
        runtime=generating.runtime,
    params:
        command=session.command("make_demo"),
    shell:
        "exec {params.command} {output} {threads} >{log} 2>&1"
