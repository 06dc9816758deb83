# Pixels -> tensors, per-image meta and training packs.
#
# A first build does not wait for `screen_samples`, as it has no earlier outputs to protect.


rule emit_shard:
    """Write the files of one shard, leaving alone those whose bytes are unchanged."""
    input:
        pixels=emitting.needs(decoding),
        verdict=emitting.needs(screening),
    output:
        receipt="<bookkeeping>/{target}/receipts/{job}",
    log:
        "<bookkeeping>/{target}/run/logs/receipts/{job}.log",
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
        covers=emitting.covers,
    message:
        "{rule} of {wildcards.target}: {params.covers}"
    shell:
        "exec {params.command} {output} {threads} >{log} 2>&1"
