from tensorbake.builder.jobs.harness import serve
from tensorbake.evaluation.job import EvaluationJob
from tensorbake.evaluation.score_outputs import score_outputs

serve(EvaluationJob, score_outputs)
