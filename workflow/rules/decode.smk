# Raw archives -> decoded and resized pixels in the cache, and a verdict on bad images.


rule decode_shard:
    """Decode and resize one shard into the pixel store, in MMOCR's environment if need be."""
    input:
        session.inputs,
    output:
        JOB,
    log:
        LOG,
    wildcard_constraints:
        job=r"pixels/[\w-]+",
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
        command=session.command("decode_shard"),
    shell:
        "exec {params.command} {output} {threads} >{log} 2>&1"


rule screen_samples:
    """Report all bad images together, or close the gaps that they leave."""
    input:
        session.inputs,
    output:
        JOB,
    log:
        LOG,
    wildcard_constraints:
        job=r"screens/[\w-]+",
    priority: session.priority
    retries: 0
    localrule: True
    conda:
        "../../envs/core.yaml"
    resources:
        mem_mb=session.mem_mb,
        runtime=session.runtime,
    params:
        command=session.command("screen_samples"),
    shell:
        "exec {params.command} {output} {threads} >{log} 2>&1"
