# A finished target -> its mirror in object storage.

uploading = session.stage("uploaded")


rule upload_target:
    """Send the files that changed, remove those of earlier builds, and send the provenance last."""
    input:
        published=uploading.needs(publishing),
    output:
        uploaded="<bookkeeping>/{target}/uploaded/{job}",
    log:
        "<bookkeeping>/{target}/run/logs/uploaded/{job}.log",
    retries: 0
    localrule: True
    conda:
        uploading.environment
    resources:
        mem_mb=uploading.mem_mb,
        runtime=uploading.runtime,
    params:
        command=session.command("upload_target"),
    shell:
        "exec {params.command} {output} {threads} >{log} 2>&1"
