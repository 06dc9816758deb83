"""Export a recipe as an ONNX graph that gives the same bytes.

The steps are not reimplemented. Each step's `apply` runs as it does in a job, but on a size that is
a value of the graph (`tracing`), and on a canvas that adds operators (`canvas`).
"""
