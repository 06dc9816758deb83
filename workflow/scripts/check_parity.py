from tensorbake.diagnose.parity.jobs import check_parity, run

run(check_parity)
