"""Work out how a tensor was made (`match`), and why two tensors differ (`diff`)."""

import os


def limit_threads() -> None:
    """Call before numpy loads. The matrices here are small, and waiting threads burn CPU."""
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
