# Demo data, for a dataset whose path is not set.


rule make_demo:
    """Generate a dataset's demo archives, in the layout of the real ones."""
    input:
        session.inputs,
    output:
        JOB,
    log:
        LOG,
    wildcard_constraints:
        job=r"demo/[\w-]+",
    retries: 0
    localrule: True
    conda:
        "../../envs/core.yaml"
    resources:
        mem_mb=session.mem_mb,
        runtime=session.runtime,
    params:
        command=session.command("make_demo"),
    shell:
        "exec {params.command} {output} {threads} >{log} 2>&1"
