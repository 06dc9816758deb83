"""Write a model's outputs for a built target, and score them as `tensorbake score` does."""

import io
import json
import shutil
import sys
from contextlib import chdir, redirect_stderr, redirect_stdout
from pathlib import Path

import numpy as np
import onnx
from onnx import TensorProto, helper, numpy_helper
from project import Project, small_tensor

from tensorbake.builder.plan.staging import new_run
from tensorbake.cli import main
from tensorbake.config.loading import load_config
from tensorbake.evaluation.job import EvaluationJob
from tensorbake.evaluation.plan import plan_evaluation
from tensorbake.evaluation.run_model import run_model
from tensorbake.evaluation.score_outputs import score_outputs

DECODE = {"decode": {"library": "pillow", "exif": "ignore", "color": "rgb"}}
TENSOR = {"tensor": {"layout": "chw", "dtype": "float32"}}


def write_outputs(project, output_of, folder="out", suffix=".npy", target="t"):
    """`output_of(index, line)` gives an array, or a tuple of them."""
    folder = project.folder / folder
    shutil.rmtree(folder, ignore_errors=True)
    folder.mkdir()
    for index, line in enumerate(project.manifest(target)):
        given, stem = output_of(index, line), Path(line["file"]).stem
        named = (
            {f"_{n}": one for n, one in enumerate(given)} if type(given) is tuple else {"": given}
        )
        for ending, array in named.items():
            path = folder / f"{stem}{ending}{suffix}"
            np.save(path, array) if suffix == ".npy" else np.ascontiguousarray(array).tofile(path)


def score(project, *words, folder="out", **keys):
    """The report, or the error."""
    words = [project.out, project.folder / folder, "--json", *words]
    for key, value in keys.items():
        words += [f"--{key.replace('_', '-')}"] + [value] * (value is not True)
    out, err = io.StringIO(), io.StringIO()
    with chdir(project.folder), redirect_stdout(out), redirect_stderr(err):
        status = main(["score", *map(str, words)])
    return err.getvalue() if status else json.loads(out.getvalue())


def save_linear_model(path, weights, batch=1, side=12, name="x", **options):
    """Scores that are a linear function of each channel's mean."""
    nodes = [
        helper.make_node("ReduceMean", [name], ["means"], axes=[2, 3], keepdims=0),
        helper.make_node("MatMul", ["means", "weights"], ["scores"]),
    ]
    graph = helper.make_graph(
        nodes,
        "linear",
        [helper.make_tensor_value_info(name, TensorProto.FLOAT, [batch, 3, side, side])],
        [helper.make_tensor_value_info("scores", TensorProto.FLOAT, [batch, len(weights[0])])],
        [numpy_helper.from_array(np.float32(weights), "weights")],
    )
    model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)], ir_version=8)
    onnx.save(model, path, **options)


# Each notes the inputs that it has worked on in `calls`, and scales the channels by `gain.txt`.
FUNCTION = """
import numpy as np
def predict(inputs):
    with open("calls", "a") as file:
        file.write("call\\n")
    return inputs["image"].mean((2, 3)) * np.loadtxt("gain.txt")
"""
COMMAND = """
import pathlib, sys
import numpy as np
gain = np.loadtxt(sys.argv[1])
for path in sorted(pathlib.Path(sys.argv[2]).iterdir()):
    with open("calls", "a") as file:
        file.write("call\\n")
    means = np.fromfile(path, "f4").reshape(-1, 3, 144).mean(2)
    np.float32(means * gain).tofile(f"{sys.argv[3]}/{path.stem}_0.bin")
"""
RUNNERS = {
    "onnx": {"onnx": "model.onnx"},
    "python": {"python": "function.py:predict"},
    "command": {"command": f"{sys.executable} infer.py gain.txt {{inputs}} '{{outputs}}'"},
}


class Evaluated(Project):
    """Ten pictures, and an evaluation `e` of a model that takes the brightest channel."""

    def __init__(self, folder, runner="python"):
        super().__init__(folder)
        self.add_pictures().set(shard_size=None).set_gain([1, 1, 1])
        (folder / "function.py").write_text(FUNCTION)
        (folder / "infer.py").write_text(COMMAND)
        self.evaluation(target="t", runner=dict(RUNNERS[runner]))

    def evaluation(self, name="e", **keys):
        return self.set(evaluations={name: keys})

    def set_gain(self, gain, **options):
        self.gain = gain
        np.savetxt(self.folder / "gain.txt", gain)
        save_linear_model(self.folder / "model.onnx", np.diag(gain), "batch", **options)
        return self

    def take_calls(self):
        path = self.folder / "calls"
        count = len(path.read_text().split()) if path.exists() else 0
        path.unlink(missing_ok=True)
        return count

    def result(self, name="e"):
        return json.loads((self.out.parent / name / "score.json").read_text())

    def check(self, name="e", target="t"):
        """The files say what the model makes of the pictures as they are now."""
        lines = self.manifest(target)
        means = [small_tensor(self.data / line["source"]).mean((1, 2)) for line in lines]
        found = (np.array(means) * self.gain).argmax(1)
        text = (self.out.parent / name / "samples.jsonl").read_text()
        samples = [(one["source"], one["prediction"]) for one in map(json.loads, text.splitlines())]
        assert samples == [(line["source"], top) for line, top in zip(lines, found, strict=True)]
        assert self.result(name)["top1"] == np.mean(found == [line["label"] for line in lines])

    def evaluate(self, name="e"):
        """The jobs in this process. Returns the number of files that the model ran on."""
        with chdir(self.folder):
            target = self.config["evaluations"][name]["target"]
            self.bake(target)
            places = {"output_dir": str(self.folder / "results"), "cache_dir": "cache"}
            plan = plan_evaluation(load_config(places | self.config), name, self.plan(target))
            if plan.scored:
                return None
            with new_run(plan.state, plan.build, ()):
                pass
            jobs = [EvaluationJob(plan.state, job, 1) for job in plan.build.shards]
            for job in jobs:
                run_model(job)
            score_outputs(EvaluationJob(plan.state, plan.build.score_job, 1))
        count = sum(job.counters.written for job in jobs)
        assert plan.to_infer in (None, count)
        return count
