# Pixels -> tensors, per-image meta and training packs.
#
# A first build does not wait for the verdict, as it has no earlier outputs to keep whole.


rule emit_shard:
    """Write the files of one shard, leaving alone those that are right."""
    input:
        pixels=emitting.needs(decoding),
        verdict=emitting.needs(screening),
    output:
        receipt=emitting.file,
    log:
        emitting.log,
    priority: emitting.priority
    group:
        emitting.group
    conda:
        emitting.environment
    threads: emitting.threads
    resources:
        mem_mb=emitting.mem_mb,
        runtime=emitting.runtime,
    params:
        command=session.command("emit_shard"),
    shell:
        "exec {params.command} {output} {threads} >{log} 2>&1"
