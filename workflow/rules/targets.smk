# One rule for each key of `targets`.


for target_name in session.config.targets:

    rule:
        name:
            target_name
        input:
            lambda wildcards, name=target_name: session.goals(name),
            lambda wildcards, name=target_name: session.previews(name),
        localrule: True
