from tensorbake.builder.jobs.harness import serve
from tensorbake.evaluation.check_requirements import Gate, check_requirements

serve(Gate, check_requirements)
