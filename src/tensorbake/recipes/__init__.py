"""Turn a list of steps, or rows of numbers, into a pipeline that jobs can run."""
