from tensorbake.builder.jobs.harness import serve
from tensorbake.evaluation.job import EvaluationJob
from tensorbake.evaluation.run_model import run_model

serve(EvaluationJob, run_model)
