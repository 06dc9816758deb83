"""Each runner gives the true number after any change, and runs only on new bytes."""

import json
import os
import random
import shutil
import sys

import numpy as np
import pytest
from PIL import Image
from project import contents, draw, identities
from scoring import RUNNERS, Evaluated, save_linear_model, write_outputs

from tensorbake.config.loading import load_config
from tensorbake.errors import UserError

every_runner = pytest.mark.parametrize("runner", RUNNERS)


@pytest.mark.slow
@every_runner
def test_only_new_bytes_reach_the_model(tmp_path, runner):
    project = Evaluated(tmp_path / "a $(folder)", runner).set(shard_size=4)

    def ran():
        count = project.evaluate()
        project.check()
        assert runner == "onnx" or project.take_calls() == (count or 0)
        return count

    assert (ran(), ran()) == (10, None)
    draw(project.pictures[3], 99)
    assert ran() == 1
    project.pictures[0].rename(project.data / "cat/moved.png")  # Every file's name shifts.
    assert ran() == 0
    shutil.copy(project.pictures[0], project.data / "cat/twin.png")
    assert ran() == 0
    project.set_gain([1, 3, -1])
    assert ran() == 10
    project.set_gain([1, 1, 1])
    assert ran() == 0
    (project.out.parent / "e/score.json").write_text("{}")
    assert ran() == 0
    part = project.config["targets"]["t"] | {"subset": {"count": 4}, "naming": "stem"}
    project.set(targets={"part": part})
    project.evaluation("few", target="part", runner=RUNNERS[runner])
    assert project.evaluate("few") == 0
    project.check("few", "part")


@pytest.mark.slow
@pytest.mark.parametrize("seed", range(int(os.environ.get("TENSORBAKE_HISTORIES", 3))))
def test_a_random_history_ends_each_step_with_the_true_number(tmp_path, seed):
    chance = random.Random(seed)
    project = Evaluated(tmp_path, list(RUNNERS)[seed % 3])

    def damage(pattern):
        if paths := sorted(path for path in tmp_path.glob(pattern) if path.is_file()):
            data = bytearray((path := chance.choice(paths)).read_bytes())
            data[-9:] = chance.randbytes(9)
            path.write_bytes(data) if chance.random() < 0.7 else path.unlink()

    events = [
        lambda: draw(chance.choice(project.pictures), chance.randrange(1000)),
        lambda: draw(project.data / f"bee/new{chance.randrange(9)}.png", chance.randrange(1000)),
        lambda: chance.choice(project.pictures[3:]).rename(
            project.data / f"ant/{chance.random()}.png"
        ),
        lambda: project.set_gain(chance.choice([[1, 1, 1], [2, 1, -1], [-1, 1, 3]])),
        lambda: project.target(
            batch_size=chance.choice([1, 3, 4]), tail=chance.choice(["pad", "short"])
        ),
        lambda: project.target(subset=chance.choice([None, {"count": 6}])),
        lambda: project.set(shard_size=chance.choice([None, 2, 5])),
        lambda: damage("cache/pixels-v2/*/inferred*"),
        lambda: damage("results/e/*"),
        lambda: damage("results/.tensorbake/e/*/*"),
        lambda: damage("results/t/bin/*"),
    ]
    for _ in range(12):
        for event in chance.sample(events, 2):
            event()
        project.evaluate()
        project.check()
        assert project.evaluate() is None


def test_equal_bytes_of_another_shape_are_another_input(tmp_path):
    project = Evaluated(tmp_path)
    shutil.rmtree(project.data)
    (project.data / "ant").mkdir(parents=True)

    for name, size in (("wide", (6, 4)), ("tall", (4, 6))):
        Image.new("RGB", size).save(project.data / f"ant/{name}.png")
    decode, *_, tensor = project.config["recipes"]["small"]
    assert project.target(recipe=[decode, tensor]).evaluation(task="tensors").evaluate() == 2


def test_the_truth_and_the_labels_are_not_the_models_inputs(tmp_path):
    project = Evaluated(tmp_path).evaluation(task="tensors")
    project.target(tensors={"label": {"derive": "label"}, "size": {"derive": "source_size"}})
    code = "def predict(x):\n    assert [*x] == ['image', 'size']\n    return x\n"
    (tmp_path / "function.py").write_text(code)
    assert project.evaluate() == 10
    assert project.target(label_offset=1).evaluate() == 0


@pytest.mark.parametrize(
    ("result", "shapes"),
    [
        ("np.zeros((0, 6))", {"output": [0, 6]}),
        ("7", {"output": []}),
        ("np.ones(3, 'u1'), np.ones((2, 5)).T, []", {"0": [3], "1": [5, 2], "2": [0]}),
    ],
)
def test_outputs_of_any_shape_are_kept(tmp_path, result, shapes):
    project = Evaluated(tmp_path).evaluation(task="tensors")
    (tmp_path / "function.py").write_text(f"import numpy as np\ndef predict(_): return {result}\n")
    project.evaluate()
    assert (
        json.loads((tmp_path / "results/e/samples.jsonl").read_text().split()[0])["shapes"]
        == shapes
    )


def test_a_command_gets_further_tensors_and_a_list(tmp_path):
    project = Evaluated(tmp_path).target(tensors={"size": {"derive": "source_size"}})
    command = (
        "n=0; while read path; do mkdir {outputs}/Result_$n; "
        'cp {inputs.size}/"${path##*/}" {outputs}/Result_$((n++))/size.raw; done < {input_list}; '
        "stat -c %a {inputs} {inputs}/* | sort -u >> modes"
    )
    project.config["evaluations"]["e"] |= {"runner": {"command": command, "files_per_call": 4}}
    project.evaluation(task="tensors", dtype="int64").evaluate()
    assert project.result()["classes"] == 2
    assert (tmp_path / "modes").read_text().split() == ["644", "755"] * 3
    assert project.evaluation(dtype="int32").evaluate() == 0  # `modes` is its log, and no input.


@pytest.mark.slow
def test_two_projects_do_not_share_a_command_that_names_no_file(tmp_path):
    for name, gain in (("one", [1, 1, 1]), ("other", [-1, 2, 1])):
        project = Evaluated(tmp_path / name, "command").set_gain(gain)
        command = RUNNERS["command"]["command"].replace("infer.py gain.txt", "inf*.py gai*")
        project.set(cache_dir=str(tmp_path / "cache")).evaluation(runner={"command": command})
        assert project.evaluate() == 10
        project.check()
    assert "a changed model would go unnoticed" in project.tensorbake("plan", "e").out


def test_an_onnx_files_external_weights_count(tmp_path):
    project = Evaluated(tmp_path, "onnx")
    options = {"save_as_external_data": True, "size_threshold": 0, "location": "weights"}
    project.set_gain([1, 1, 1], **options).evaluate()
    project.gain = [-1, 2, 1]
    np.diag(np.float32(project.gain)).tofile(tmp_path / "weights")
    assert project.evaluate() == 10
    project.check()


def test_one_file_of_all_goes_through_a_free_batch_axis_in_parts(tmp_path, monkeypatch):
    monkeypatch.setattr("tensorbake.evaluation.runners.onnx.MAX_ROWS", 4)
    project = Evaluated(tmp_path, "onnx").target(format="npy", batch_size="all")
    assert project.evaluate() == 1
    project.check()


def with_code(project, old, new):
    for name in ("function.py", "infer.py"):
        path = project.folder / name
        path.write_text(path.read_text().replace(old, new))


@pytest.mark.slow
@pytest.mark.parametrize("runner", ["python", "command"])
@pytest.mark.parametrize(
    ("fault", "message"), [("gain * np.nan", "holds NaN"), ("gain[:, None] * np.ones(3)", "")]
)
def test_a_bad_output_is_named_and_then_made_again(tmp_path, runner, fault, message):
    project = Evaluated(tmp_path, runner)
    project.evaluate()
    before = contents(project.out.parent / "e")
    flaky = f"(lambda gain: {fault} if __import__('os').environ.get('FLAKY') else gain)(np.loadtxt"
    with_code(project, "np.loadtxt(sys.argv[1])", f"{flaky}(sys.argv[1]))")
    with_code(project, 'np.loadtxt("gain.txt")', f'{flaky}("gain.txt"))')
    project.evaluate()
    draw(project.data / "bee/004.png", 77)
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("FLAKY", "1")
        with pytest.raises(UserError, match=f"(?s)bee/004.png.*{message}"):
            project.evaluate()
    assert contents(project.out.parent / "e") == before
    assert project.evaluate() == 1
    project.check()


@pytest.mark.parametrize(
    ("runner", "message"),
    [
        ({"command": "echo no device >&2; false | cat # {outputs}"}, r"status 1.*\n  no device"),
        ({"command": "echo lazy # {outputs}"}, r"\{outputs\} holds no outputs.*\n  lazy"),
        (
            {"command": "cp {inputs}/batch-00001.bin {outputs}"},
            "no output for 9 inputs: batch-00000",
        ),
        ({"command": "cp {inputs.mask}/* {outputs}"}, "unknown tensor `mask`"),
        ({"command": "x {outputs}", "depends": "model.om"}, "model.om does not exist"),
        ({"command": "echo >> infer.py # {outputs}", "depends": "infer.py"}, "changed during"),
        ({"python": "bad.py:raises"}, "ant/000.png: bad.py, line 2: ZeroDivisionError"),
        ({"python": "bad.py:nothing"}, "ant/000.png: bad.py:nothing must return an array"),
        ({"python": "bad.py:crashes"}, "ant/000.png: .* crashed .* in bad.py:crashes"),
        ({"onnx": "gain.txt"}, "gain.txt is not an ONNX model"),
        ({"onnx": "batched.onnx"}, "batch_size: 8"),
        ({"onnx": "model.onnx", "providers": ["CUDAExecutionProvider"]}, "cannot use CUDA"),
        ({"outputs": "nowhere"}, "nowhere: no such folder"),
    ],
)
def test_a_runners_failure_names_its_cause(tmp_path, runner, message):
    project = Evaluated(tmp_path)
    (tmp_path / "bad.py").write_text(
        "import os\ndef raises(x): 1 / 0\ndef nothing(x): pass\n"
        "def crashes(x): __import__('faulthandler').disable(); os.abort()\n"
    )
    save_linear_model(tmp_path / "batched.onnx", np.eye(3), 8)
    project.config["evaluations"]["e"]["runner"] = runner
    with pytest.raises(UserError, match=message):
        project.evaluate()
    assert not (project.out.parent / "e").exists()


@pytest.mark.slow
def test_calls_that_ended_are_kept_when_a_later_one_fails(tmp_path):
    project = Evaluated(tmp_path, "command")
    command = f"! [ -e {{inputs}}/batch-00009.bin -a -d broken ] && {RUNNERS['command']['command']}"
    project.evaluation(runner={"command": command, "files_per_call": 4})
    (tmp_path / "broken").mkdir()
    with pytest.raises(UserError, match="status 1"):
        project.evaluate()
    (tmp_path / "broken").rmdir()
    assert project.evaluate() == 2


class TestOutputsFromElsewhere:
    @pytest.fixture
    def project(self, tmp_path):
        project = Evaluated(tmp_path)
        project.config["evaluations"]["e"]["runner"] = {"outputs": "out"}
        project.bake()
        self.run_model(project)
        return project

    def run_model(self, project):
        def means(_, line):
            return np.fromfile(project.out / line["file"], "f4").reshape(3, -1).mean(1)

        write_outputs(project, means)

    def test_they_are_never_scored_against_later_inputs(self, project):
        project.evaluate()
        project.check()
        before = identities(project.out.parent / "e")
        project.pictures[-1].rename(project.data / "bee/moved.png")
        with pytest.raises(UserError, match=r"out is stale: for 3 inputs.*batch-00007"):
            project.evaluate()
        assert identities(project.out.parent / "e") == before
        self.run_model(project)
        project.evaluate()
        project.check()

    def test_a_first_score_goes_by_their_times(self, project):
        os.utime(project.folder / "out/batch-00002.npy", (1e9, 1e9))
        with pytest.raises(UserError, match="for 1 input, the output is older"):
            project.evaluate()

    def test_later_ones_need_no_clock(self, project):
        for path in (project.folder / "out").iterdir():
            os.utime(path, (4e9, 4e9))
        project.evaluate()
        shutil.rmtree(project.out)  # The same bytes, written again.
        assert project.evaluate() == 0
        draw(project.pictures[0], 50)
        with pytest.raises(UserError, match="for 1 input"):
            project.evaluate()

    @pytest.mark.parametrize("name", ["batch-00003.npy", "batch-00010.npy"])
    def test_a_changed_or_added_file_is_noticed(self, project, name):
        project.evaluate()
        np.save(project.folder / "out" / name, np.full(3, np.nan))
        with pytest.raises(UserError, match=name):
            project.evaluate()


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"target": "u"}, "unknown target `u`"),
        ({"runner": {}}, "exactly one of `onnx`"),
        ({"runner": {"command": "run {inputs}"}}, "must name `{outputs}`"),
        ({"runner": {"python": "run.py"}}, "FILE.py:NAME"),
        ({"task": "detect"}, "Did you mean `detection`"),
        ({"decoder": "detr"}, "`decoder` goes with `task: detection`"),
        ({"task": "text"}, "needs the key `alphabet`"),
        ({"require": {"top_1": 0.5}}, "Did you mean `top1`"),
        ({"require": {"top1": 75}}, "is a fraction"),
        ({"zero_point": 3}, "needs `scale`"),
    ],
)
def test_a_mistake_in_the_config_is_named(project, keys, message):
    evaluation = {"target": "t", "runner": {"onnx": "m.onnx"}} | keys
    with pytest.raises(UserError, match=message):
        load_config(project.config | {"evaluations": {"e": evaluation}})


def test_the_rules_of_evaluations_take_no_name_from_a_config_without_them(project):
    project.set(targets={"run_model": project.config["targets"]["t"]})
    assert "run_model" in project.snakemake("run_model", "-n").jobs
    with pytest.raises(UserError, match="has a rule of this name"):
        load_config(
            project.config | {"evaluations": {"e": {"target": "t", "runner": RUNNERS["onnx"]}}}
        )


def test_without_onnx_runtime_planning_names_the_extra(tmp_path, monkeypatch):
    monkeypatch.setitem(sys.modules, "onnxruntime", None)
    with pytest.raises(UserError, match=r"\[onnx\]"):
        Evaluated(tmp_path, "onnx").evaluate()
