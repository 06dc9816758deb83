"""The work behind the steps: a lazy canvas, resampling and table lookup."""
