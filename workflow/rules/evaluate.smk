# A finished target -> a model's outputs in the cache -> a score, which may have to meet `require`.
#
# The wildcard `target` is the evaluation's name here.

evaluations = session.evaluations

inferring = evaluations.stage("inferred")
scoring = evaluations.stage("scored")
checking = evaluations.stage("checked")


rule run_model:
    """Run the model on one part of the input files, except those whose outputs are cached."""
    input:
        published=evaluations.inputs(inferring),
    output:
        inferred="<bookkeeping>/{target}/inferred/{job}",
    log:
        "<bookkeeping>/{target}/run/logs/inferred/{job}.log",
    conda:
        inferring.environment
    threads: inferring.threads
    resources:
        **evaluations.resources(inferring),
    params:
        command=session.command("run_model"),
        covers=inferring.covers,
    message:
        "{rule} of {wildcards.target}: {params.covers}"
    shell:
        "exec {params.command} {output} {threads} >{log} 2>&1"


rule score_outputs:
    """Write score.json, samples.jsonl and report.html."""
    input:
        inferred=evaluations.inputs(scoring),
    output:
        scored="<bookkeeping>/{target}/scored/{job}",
    log:
        "<bookkeeping>/{target}/run/logs/scored/{job}.log",
    conda:
        scoring.environment
    resources:
        mem_mb=scoring.mem_mb,
        runtime=scoring.runtime,
    params:
        command=session.command("score_outputs"),
    shell:
        "exec {params.command} {output} {threads} >{log} 2>&1"


rule check_requirements:
    """Fail if the score misses what the evaluation requires."""
    input:
        scored=evaluations.inputs(checking),
        others=evaluations.other_work,
    output:
        checked="<bookkeeping>/{target}/checked/{job}",
    log:
        "<bookkeeping>/{target}/run/logs/checked/{job}.log",
    retries: 0
    localrule: True
    conda:
        checking.environment
    resources:
        mem_mb=checking.mem_mb,
        runtime=checking.runtime,
    params:
        command=session.command("check_requirements"),
    shell:
        "exec {params.command} {output} {threads} >{log} 2>&1"


rule show_report:
    """An evaluation's report, or its comparison with another, for `snakemake --report`."""
    input:
        lambda wildcards: evaluations.goals(wildcards.target),
    output:
        report(
            "<bookkeeping>/{target}/pages/{page}.html",
            category="Evaluations",
            labels={"evaluation": "{target}", "page": "{page}"},
        ),
    log:
        "<bookkeeping>/{target}/pages/{page}.log",
    localrule: True
    conda:
        "../../envs/evaluation.yaml"
    params:
        command=session.command("show_report"),
    shell:
        "exec {params.command} {output} >{log} 2>&1"


for evaluation_name in session.config.evaluations:

    rule:
        name:
            evaluation_name
        input:
            lambda wildcards, name=evaluation_name: evaluations.goals(name),
            lambda wildcards, name=evaluation_name: evaluations.pages(name),
        localrule: True
