"""What is kept between runs: pixels in the shared cache, and each target's own bookkeeping."""
