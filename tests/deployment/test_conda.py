"""`--sdm conda`. TENSORBAKE_CONDA names a folder to keep the environments in."""

import json
import os
import re
import shutil
import sys

import pytest
from project import BIN, ROOT, Project, contents
from scoring import RUNNERS, Evaluated

pytestmark = pytest.mark.skipif("TENSORBAKE_CONDA" not in os.environ, reason="needs conda")


def with_conda(project, *words, **options):
    command = [BIN / "snakemake", *words, "-s", ROOT / "Snakefile", "--cores", "2"]
    conda = ["--sdm", "conda", "--conda-prefix", os.environ["TENSORBAKE_CONDA"]]
    return project.execute([*command, *conda], **options)


def test_all_five_targets_equal_those_built_without(tmp_path):
    project = Project(tmp_path)
    project.config = {}
    assert "slower path" not in with_conda(project).err
    folders = list(project.out.parent.glob("[!.]*"))
    assert len(folders) == 5
    for folder in folders:
        built, plain = contents(folder), project.clean_build(folder.name)
        versions = {"provenance.json", "checksums.xxh128"}
        assert {name for name in built | plain if built[name] != plain[name]} <= versions
    assert "Nothing to be done" in with_conda(project).text


def test_jobs_use_their_environments_libraries_and_the_resampler(project):
    """Python's own record of each import shows where every job found its modules."""
    with_conda(project, "t", "--configfile", project.save(), env={"PYTHONVERBOSE": "1"}, ok=None)
    logs = list((project.out.parent / ".tensorbake/t/run/logs").glob("*/*.log"))
    assert json.loads((project.out / "provenance.json").read_text()) and len(logs) == 8
    for log in logs:
        text = log.read_text()
        assert sys.prefix not in text and os.environ["TENSORBAKE_CONDA"] in text
        assert "tensorbake.imaging.native.calls" in text or log.parent.name != "pixels"


def test_parity_with_all_three_libraries(project, shared):
    config = str(shared / "data/ocr/configs/dbnet_mixed.py")
    project.set(targets={"dbnet": {"mmocr_config": config, "format": "bin"}})
    project.set(imagenet=str(shared / "data/imagenet"), coco=str(shared / "data/coco"))
    project.set(ocr=str(shared / "data/ocr/recog/imgs"))
    said = with_conda(project, "parity", "--configfile", project.save()).err
    assert "imagenet_val_bin: 32 samples equal torchvision" in said
    assert "coco_val_bin: 32 samples equal mmcv" in said
    assert "mmocr_test_bin: 10 samples equal mmcv" in said
    assert "dbnet: 6 samples equal mmocr" in said
    assert "imagenet_convnet: not compared" in said


def test_parity_fails_when_our_arithmetic_is_off(project, tmp_path):
    copy = shutil.copytree(ROOT, tmp_path / "copy", ignore=shutil.ignore_patterns(".*"))
    with (copy / "src/tensorbake/steps/crop.py").open("a") as file:
        file.write(ROUND_DOWN)
    said = with_conda(
        project,
        "parity",
        "--configfile",
        project.save(),
        ok=False,
        env={"PYTHONPATH": str(copy / "src")},
    ).err
    assert re.search(r"error: t: \d+ of 10 samples differ from torchvision", said)


ROUND_DOWN = """
import msgspec
_apply = STEP.apply
STEP.apply = lambda self, canvas: _apply(msgspec.structs.replace(self, rounding="floor"), canvas)
"""


def test_the_mmocr_route(project, shared):
    config = str(shared / "data/ocr/configs/satrn_small.py")
    project.config["targets"]["t"] = {"mmocr_config": config, "format": "bin", "naming": "stem"}
    native = project.clean_build()
    assert "Add `--sdm conda`" in project.target(engine="mmocr").snakemake(ok=False).err
    with_conda(project, "t", "--configfile", project.save())
    assert {f"bin/{k}": v for k, v in contents(project.out / "bin").items()} == {
        name: data for name, data in native.items() if name.startswith("bin/")
    }


COMPOSE = """
from PIL import Image
from torchvision import transforms

transform = transforms.Compose([
    transforms.Resize(24),
    transforms.CenterCrop(16),
    transforms.ToTensor(),
    transforms.Normalize([0.4, 0.5, 0.6], [0.2, 0.25, 0.3]),
])

def prepare(path):
    return transform(Image.open(path).convert("RGB"))
"""
TORCH = """
channels: [conda-forge]
dependencies: [python=3.12, pytorch=*=cpu*, torchvision=*=cpu*, "pillow>=12,<13"]
"""


def test_a_torchvision_compose_in_the_users_own_environment(project):
    same_steps = [
        {"decode": {"library": "pillow", "exif": "ignore", "color": "rgb"}},
        {"resize": {"short_side": 24, "filter": "pillow-bilinear", "rounding": "floor"}},
        {"crop": {"height": 16, "width": 16, "rounding": "half-even"}},
        {"normalize": {"like": "torchvision", "mean": [0.4, 0.5, 0.6], "std": [0.2, 0.25, 0.3]}},
        {"tensor": {"layout": "chw", "dtype": "float32"}},
    ]
    wanted = project.target(recipe=same_steps).clean_build()
    (project.folder / "mine.py").write_text(COMPOSE)
    (project.folder / "torch.yaml").write_text(TORCH)
    step = {"function": "mine.py:prepare", "takes": "path", "env": "torch.yaml"}
    project.target(recipe=[{"python": step}])
    with_conda(project, "t", "--configfile", project.save())
    assert {f"bin/{k}": v for k, v in contents(project.out / "bin").items()} == {
        name: data for name, data in wanted.items() if name.startswith("bin/")
    }
    assert "Nothing to be done" in with_conda(project, "t", "--configfile", project.save()).text


def test_evaluations_in_our_environment_and_in_the_runners_own(tmp_path):
    project = Evaluated(tmp_path).evaluation(runner={"env": "old.yaml"}, require={"top1": 0})
    (tmp_path / "old.yaml").write_text("channels: [conda-forge]\ndependencies: [python=3.10]\n")
    with (tmp_path / "function.py").open("a") as file:
        file.write("import sys\nassert sys.version_info[:2] == (3, 10)\n")
    (tmp_path / "post.py").write_text("def decode(_):\n    return [[9, 9, 99, 99, 1, 0]]\n")
    project.evaluation("onnx", target="t", runner=RUNNERS["onnx"])
    keys = {"task": "detection", "postprocess": {"function": "post.py:decode", "env": "old.yaml"}}
    project.set(targets={"coco_val_bin": {"recipe": "small"}})
    project.evaluation("boxes", target="coco_val_bin", runner=RUNNERS["onnx"], **keys)
    with_conda(project, "e", "onnx", "boxes", "--configfile", project.save())
    project.check()
    project.check("onnx")
    assert project.result("boxes")["samples"] == 12
    assert not project.tensorbake("compare", "e", "onnx").err  # It builds nothing without conda.
