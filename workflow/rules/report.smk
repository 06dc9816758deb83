# A finished target -> the contact sheet that `snakemake --report` shows.


rule draw_preview:
    """Draw sources beside their tensors."""
    input:
        lambda wildcards: session.goals(wildcards.target),
    output:
        report(
            "<bookkeeping>/{target}/preview.png",
            category="Previews",
            labels={"target": "{target}"},
        ),
    log:
        "<bookkeeping>/{target}/preview.log",
    localrule: True
    conda:
        "../../envs/core.yaml"
    params:
        command=session.command("draw_preview"),
    shell:
        "exec {params.command} {output} >{log} 2>&1"
