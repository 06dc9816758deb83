from tensorbake.diagnose.parity.jobs import compute_reference, run

run(compute_reference)
