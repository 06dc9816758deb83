# Raw archives -> decoded and resized pixels in the cache, and a verdict on bad images.
#
# Real archives are not inputs: Snakemake would judge them by mtime alone, while a job's name covers
# the size, times and inode of every source.


rule decode_shard:
    """Decode and resize one shard into the pixel cache."""
    input:
        demo_archives=decoding.needs(generating),
    output:
        pixels=decoding.file,
    log:
        decoding.log,
    priority: decoding.priority
    group:
        decoding.group
    conda:
        decoding.environment
    threads: decoding.threads
    resources:
        mem_mb=decoding.mem_mb,
        runtime=decoding.runtime,
    params:
        command=session.command("decode_shard"),
    shell:
        "exec {params.command} {output} {threads} >{log} 2>&1"


rule screen_samples:
    """Report all bad images together, or count what is left without them."""
    input:
        pixels=screening.needs(decoding),
    output:
        verdict=screening.file,
    log:
        screening.log,
    priority: screening.priority
    retries: 0
    localrule: True
    conda:
        screening.environment
    resources:
        mem_mb=screening.mem_mb,
        runtime=screening.runtime,
    params:
        command=session.command("screen_samples"),
    shell:
        "exec {params.command} {output} {threads} >{log} 2>&1"
