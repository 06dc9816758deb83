"""Planning: from a target's config to the jobs that are stale. It decodes no image.

`resolve` finds the samples, `sharding` cuts them into jobs, `staleness` names each job and checks
it against the disk, `planner` puts the plan together, and `staging` writes it down for the jobs.
"""
