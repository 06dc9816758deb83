# A sample of each target's images, through our recipe and through the real library.

from tensorbake.driver.parity import Parity

parity = Parity(session)


rule parity:
    """Compare with real torchvision, mmcv and MMOCR, and fail if one byte differs."""
    input:
        parity.goals,
    localrule: True


rule compute_reference:
    """Run the real library, in its own environment."""
    output:
        temp("<bookkeeping>/{target}/parity/{check}/reference"),
    log:
        "<bookkeeping>/{target}/parity/{check}/reference.log",
    retries: 0
    localrule: True
    conda:
        parity.environment
    resources:
        mem_mb=3000,
        runtime=30,
    params:
        command=session.command("compute_reference"),
    shell:
        "exec {params.command} {output} >{log} 2>&1"


rule check_parity:
    """Run our recipe on the same images, and compare."""
    input:
        "<bookkeeping>/{target}/parity/{check}/reference",
    output:
        "<bookkeeping>/{target}/parity/{check}/verdict",
    log:
        "<bookkeeping>/{target}/parity/{check}/verdict.log",
    retries: 0
    localrule: True
    conda:
        "../../envs/core.yaml"
    resources:
        mem_mb=1500,
        runtime=30,
    params:
        command=session.command("check_parity"),
    shell:
        "exec {params.command} {output} >{log} 2>&1"
