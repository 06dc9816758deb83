# What `snakemake --report` shows of a target.


rule draw_preview:
    """Sources beside their tensors. `session.previews` draws it; this rule lists it."""
    output:
        report(
            os.path.join(session.state, "{target}", "preview.png"),
            category="Previews",
            labels={"target": "{target}"},
        ),
    localrule: True
