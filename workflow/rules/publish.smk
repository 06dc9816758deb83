# Receipts -> labels, manifest, provenance and checksums.


rule publish_target:
    """Describe the finished target, remove its orphans and seal it."""
    input:
        session.inputs,
    output:
        JOB,
    log:
        LOG,
    wildcard_constraints:
        job=r"seals/[\w-]+",
    retries: 0
    localrule: True
    conda:
        "../../envs/core.yaml"
    resources:
        mem_mb=session.mem_mb,
        runtime=session.runtime,
    params:
        command=session.command("publish_target"),
    shell:
        "exec {params.command} {output} {threads} >{log} 2>&1"
