# Pixels -> tensors, per-image meta and training packs.


rule emit_shard:
    """Write the files of one shard, leaving alone those that are right."""
    input:
        session.inputs,
    output:
        JOB,
    log:
        LOG,
    wildcard_constraints:
        job=r"receipts/[\w-]+",
    priority: session.priority
    group:
        session.group
    conda:
        session.environment
    threads: session.threads
    resources:
        mem_mb=session.mem_mb,
        runtime=session.runtime,
    params:
        command=session.command("emit_shard"),
    shell:
        "exec {params.command} {output} {threads} >{log} 2>&1"
