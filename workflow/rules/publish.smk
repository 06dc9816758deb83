# Receipts -> labels, lists, manifest, provenance and checksums.


rule publish_target:
    """Describe the finished target, and remove the files of earlier builds."""
    input:
        verdict=publishing.needs(screening),
        receipts=publishing.needs(emitting),
    output:
        published="<bookkeeping>/{target}/published/{job}",
    log:
        "<bookkeeping>/{target}/run/logs/published/{job}.log",
    priority: publishing.priority
    retries: 0
    localrule: True
    conda:
        publishing.environment
    resources:
        mem_mb=publishing.mem_mb,
        runtime=publishing.runtime,
    params:
        command=session.command("publish_target"),
    shell:
        "exec {params.command} {output} {threads} >{log} 2>&1"
