"""Evaluations as real Snakemake runs, and the commands around them."""

import json
import os
import shutil
import signal
import subprocess
import time
import zipfile

import numpy as np
import pytest
from PIL import Image
from project import BIN, ROOT, Project, contents, draw, small_recipe
from scoring import RUNNERS, Evaluated, save_linear_model

from tensorbake.cli import main


@pytest.fixture
def project(tmp_path):
    return Evaluated(tmp_path / "project")


@pytest.mark.slow
def test_a_dry_run_a_run_and_nothing_to_do(project):
    project.set(shard_size=4)
    jobs = project.snakemake("e", "-n").jobs
    assert (jobs["run_model"], jobs["score_outputs"], jobs["publish_target"]) == ("3", "1", "1")
    assert not project.out.parent.exists() and not project.take_calls()
    assert "e: ran the model on 10 input files" in project.snakemake("e").err
    project.check()
    said = project.snakemake("e").text
    assert "Nothing to be done" in said and "e: up to date: 10 samples: top-1" in said
    draw(project.pictures[0], 40)
    project.tensorbake("run", "t")
    assert "run the model on 1 input file" in project.tensorbake("run", "e", "-n").out
    project.take_calls()
    assert project.tensorbake("run", "e").jobs["run_model"] == "1" and project.take_calls() == 1
    project.check()
    project.snakemake("e", "--forceall")
    assert project.take_calls() == 0


@pytest.mark.slow
def test_a_miss_fails_every_run_and_keeps_all_scores(project):
    project.evaluation(require={"top1": 1}).evaluation("other", target="t", runner=RUNNERS["onnx"])
    for _ in range(2):
        said = project.tensorbake("run", "e", "other", ok=False).err
        assert said.splitlines()[-1].startswith("error: e: `top1` is 0.")
        project.check()
        project.check("other")
    assert project.take_calls() == 10
    project.evaluation(require={"top1": project.result()["top1"]})
    assert "Nothing to be done" in project.tensorbake("run", "e").text


@pytest.mark.slow
@pytest.mark.parametrize("number", [signal.SIGKILL, signal.SIGINT])
def test_a_kill_keeps_finished_work(project, number):
    script = project.folder / "function.py"
    wait = (
        "    import os\n    while 'STALL' in os.environ and os.path.getsize('calls') > 20: pass\n"
    )
    script.write_text(script.read_text().replace("    return", f"{wait}    return"))
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("STALL", "1")
        process = project.start("e")
    calls = project.folder / "calls"
    while not (calls.exists() and calls.stat().st_size > 20):
        assert process.poll() is None, process.stderr.read()
        time.sleep(0.05)
    os.killpg(process.pid, number)
    assert "Traceback" not in process.communicate()[1] and project.take_calls() == 5
    project.snakemake("e")
    project.check()
    assert project.take_calls() == 6


@pytest.mark.slow
def test_a_failed_command_shows_its_log_last(project):
    project.config["evaluations"]["e"]["runner"] = {"command": "echo no device; exit 3 # {outputs}"}
    *_, error, log = project.tensorbake("run", "e", ok=False).err.splitlines()
    assert error.startswith("error: e: the command exited with status 3") and log == "  no device"


@pytest.mark.slow
def test_a_cluster_gets_the_runners_resources(project):
    submit = project.folder / "submit"
    submit.write_text('#!/bin/bash\necho $$\nhead -2 "$1" >> asked\nbash "$1" >> jobs.log 2>&1 &\n')
    submit.chmod(0o755)
    project.evaluation(runner={"resources": {"gpu": 1, "mem_mb": 1234}, "threads": 3})
    project.evaluation("cpu", target="t", runner=RUNNERS["onnx"], require={"top1": 0})
    project.bake(cache_dir=str(project.folder / ".cache/tensorbake"))
    project.snakemake(
        *("e", "cpu", "--profile", ROOT / "profiles/generic"),
        *("--seconds-between-status-checks", "1", "--cluster-generic-submit-cmd", "./submit"),
        env={"CI": "true"},
    )
    project.check()
    project.check("cpu")
    lines = (project.folder / "asked").read_text().splitlines()
    jobs = [json.loads(line.partition("=")[2]) for line in lines if "properties" in line]
    asked = {job["wildcards"]["target"]: job for job in jobs if job.get("rule") == "run_model"}
    assert asked["e"]["resources"].items() >= {"gpu": 1, "mem_mb": 1234}.items()
    assert asked["e"]["threads"] == 3 and not asked["cpu"]["resources"].get("gpu")


@pytest.mark.slow
def test_as_a_module_of_another_workflow(project):
    (project.folder / "Snakefile").write_text(
        f'module baking:\n    snakefile: "{ROOT}/workflow/Snakefile"\n    config: config\n'
        "use rule * from baking as baking_*\n"
    )
    command = [BIN / "snakemake", "baking_e", "--cores", "2", "--configfile", project.save()]
    assert "top-1" in project.execute(command).err
    project.check()
    assert "Nothing to be done" in project.execute(command).text


@pytest.mark.slow
def test_compare_builds_what_is_stale_and_is_a_gate(project):
    save_linear_model(project.folder / "other.onnx", np.diag([-1, 1, 1]))
    project.evaluation("other", target="t", runner={"onnx": "other.onnx"})
    first, second = json.loads(project.tensorbake("compare", "e", "other", "--json").out)["rows"]
    assert first["name"] == "e" and first["interval"] == [0, 0]
    assert second["score"] == project.result("other")["top1"] != first["score"]
    assert second["difference"] == second["score"] - first["score"]
    assert second["interval"][0] < 0 < second["interval"][1] and second["agreement"] < 1

    run = project.tensorbake("compare", "e", "other", "--require", "agreement=1", ok=False)
    assert "within noise" in run.out and run.err.startswith("error: other: `agreement` is 0.")
    shutil.rmtree(project.folder / ".cache")
    project.evaluation(require={"top1": 1})
    assert "other" in project.tensorbake("compare", "e", "other", "--html", "c.html", ok=False).out
    assert "Most changed from e to other" in (project.folder / "c.html").read_text()

    project.snakemake("e", "other", "--report", "report.zip")
    with zipfile.ZipFile(project.folder / "report.zip") as report:
        pages = [name.rpartition("/")[2] for name in report.namelist() if "/data/" in name]
    assert pages.count("report.html") == 2 and "beside-e.html" in pages


@pytest.mark.slow
def test_a_sweep_finds_the_wrong_order_of_channels(project, monkeypatch, capsys):
    few = {
        "FILTERS": ["opencv-area"],
        "CROP_SHARES": [],
        "NORMALISATIONS": {"x": ((0,) * 3, (9,) * 3)},
    }
    for name, value in few.items():  # Each variation takes six jobs.
        monkeypatch.setattr(f"tensorbake.evaluation.variations.{name}", value)
    monkeypatch.chdir(project.folder)
    shutil.rmtree(project.data)
    for number in range(18):
        color = [200 if channel == number % 3 else 40 + number for channel in range(3)]
        (folder := project.data / "abc"[number % 3]).mkdir(parents=True, exist_ok=True)
        Image.new("RGB", (30, 20), tuple(color)).save(folder / f"{number}.png")
    recipe = small_recipe()
    recipe[0]["decode"]["color"] = "bgr"
    project.set(recipes={"small": recipe}).evaluation(require={"top1": 1})
    assert main(["sweep", "e", "--json", "--samples=15", f"--configfile={project.save()}"]) == 0
    table = json.loads(capsys.readouterr().out)
    first, best, *others = table["rows"]
    assert (first["name"], first["score"], table["samples"]) == ("e", 1 / 3, 15)
    assert (best["name"], best["score"]) == ("color: rgb", 1) and best["interval"][0] > 0
    assert best["recipe"][0]["decode"]["color"] == "rgb" and not table["notes"]
    assert (scores := [row["score"] for row in others]) == sorted(scores, reverse=True)
    kinds = {row["name"].partition(":")[0] for row in others}
    assert kinds == {"filter", "library", "exif", "color", "values", "size"}
    assert not list(project.out.parent.rglob("*.bin"))


@pytest.mark.slow
def test_init_and_run_lead_from_a_download_to_an_accuracy(project):
    save_linear_model(project.folder / "model.onnx", np.eye(3), side=224)
    init = [BIN / "tensorbake", "init", "data", "--model", "vit", "--model", "model.onnx"]
    assert "then: tensorbake run accuracy" in project.execute(init).out
    assert "accuracy: 10 samples: top-1" in project.execute([BIN / "tensorbake", "run"]).err
    assert set(contents(project.out.parent / "accuracy")) == {
        *("score.json", "samples.jsonl", "report.html")
    }


@pytest.fixture
def example(tmp_path):
    """An empty project, and a way to run a script of examples/accuracy in a Python with torch."""
    if not (python := os.environ.get("TENSORBAKE_TORCH")):
        pytest.skip("TENSORBAKE_TORCH is not set")
    folder = ROOT / "examples/accuracy"

    def run(name, *words, python=python):
        subprocess.run([python, folder / name, *words], cwd=tmp_path, check=True)

    return Project(tmp_path), folder, run


def test_resnet18_beside_its_int8_form(shared, example):
    project, folder, run = example
    config = (
        "--configfile",
        folder / "resnet18.yaml",
        "--config",
        f"imagenet={shared}/data/imagenet",
    )
    run("export_timm.py", "resnet18.a1_in1k", "float.onnx")
    said = project.tensorbake("run", "fp32", "calibration", *config).err
    assert "fp32: 205 samples: top-1 83.41% (171), top-5 95.12% (195)" in said
    project.tensorbake("export", "resnet18", "--onnx=served.onnx", "--model=float.onnx", *config)
    classify = [BIN / "python", folder / "classify.py", "served.onnx", shared / "data/imagenet"]
    assert project.execute(classify).out == "171 of 205\n"
    run("quantise.py", "float.onnx", "results/calibration", "int8.onnx", python=BIN / "python")
    table = json.loads(project.tensorbake("compare", "fp32", "int8", "--json", *config).out)
    assert table["samples"] == 205 - 32 and table["rows"][0]["score"] == 142 / 173
    assert table["rows"][1]["score"] > 0.72 and table["rows"][1]["cosine"] > 0.99


def test_detr_with_our_pixel_mask(shared, example):
    project, folder, run = example
    config = "--configfile", folder / "detr.yaml", "--config", f"coco={shared}/data/coco"
    run("export_detr.py", "facebook/detr-resnet-50", "detr.onnx")
    # transformers' own post-processing and pycocotools give the same on this canvas.
    assert "mAP 0.467" in project.tensorbake("run", "detr_map", *config).err
