from tensorbake.tools.parity.jobs import check_parity, run

run(check_parity)
