"""Planning: from a target's config to the jobs that are stale. It reads no image.

`resolve` finds the samples, `sharding` cuts them into jobs, `staleness` names each job and holds
it against the disk, and `staging` writes down what the jobs need.
"""
