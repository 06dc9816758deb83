# Raw archives -> decoded and resized pixels in the cache, and a report of bad images.
#
# The user's archives are not declared as inputs, because Snakemake would judge them by mtime alone.
# A job's name already covers the size, times and inode of every source.


rule decode_shard:
    """Decode and resize one shard into the pixel cache."""
    input:
        demo_archives=decoding.needs(generating),
    output:
        pixels="<bookkeeping>/{target}/pixels/{job}",
    log:
        "<bookkeeping>/{target}/run/logs/pixels/{job}.log",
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
        covers=decoding.covers,
    message:
        "{rule} of {wildcards.target}: {params.covers}"
    shell:
        "exec {params.command} {output} {threads} >{log} 2>&1"


rule screen_samples:
    """Report all bad images together, or with `on_error: skip` count the samples that remain."""
    input:
        pixels=screening.needs(decoding),
    output:
        verdict="<bookkeeping>/{target}/screens/{job}",
    log:
        "<bookkeeping>/{target}/run/logs/screens/{job}.log",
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
