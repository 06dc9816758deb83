"""Build a target: plan its jobs, run them, and keep its folder and bookkeeping."""
