"""Every command, flag, target, preset and Python name of the first release still works.

`v1-formats/tensorbake.yaml` uses the config keys, and `test_stored_formats.py` builds it.
"""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest
from project import BIN, ROOT, Project, small_recipe, small_tensor

import tensorbake
from tensorbake.cli import build_parser, main

PRESETS = """ascend-resnet50-aipp caffe clip clip-openai deit inception inception-torchvision
mlperf-resnet50 mlperf-retinanet mmdetection tensorrt-efficientnet-v1 tensorrt-efficientnet-v1ms
tensorrt-efficientnet-v2 torchvision-v1 torchvision-v2 vit yolo-predict yolov5-val yolov8-val
smlp solov2 satrn convnet"""
DROP_INS = [
    "smlp --save_dir S --data_root D --batch_size 2",
    "solov2 --image_src_path D --bin_file_path B --meta_file_path M"
    " --model_input_height 8 --model_input_width 8",
    "mmocr --cfg-path C --save-dir S",
    "convnet --src-dir D --tgt-dir T",
    "ofrecord --dataName N",
]
TIMM_CONFIG = {"input_size": [3, 8, 8], "interpolation": "bicubic", "test_input_size": [3, 9, 9]}


@pytest.fixture
def released(tmp_path, monkeypatch):
    folder = shutil.copytree(Path(__file__).parent / "v1", tmp_path / "project")
    monkeypatch.chdir(folder)
    (folder / "timm.json").write_text(json.dumps(TIMM_CONFIG))
    (folder / "vit.json").write_text('{"image_processor_type": "ViTImageProcessor"}')
    small_tensor(folder / "data/ant/0.png").tofile(folder / "0.bin")
    return Project(folder)


@pytest.mark.parametrize(
    "command",
    [
        "plan",
        "plan t --sdm conda --configfile tensorbake.yaml --directory . --config on_error=skip",
        "plan t --configfiles tensorbake.yaml -d . -C pictures=data",
        "verify",
        "verify t built/t",
        "gc --max-size 20GB --max-age 30d --dry-run",
        "gc -n --max-size 0",
        "init data -o other.yaml",
        "init data --output other.yaml",
        "recipes",
        "recipes deit",
        "schema",
        "preview t --count 2 -o sheet.png",
        "preview t --output sheet.jpg",
        "import timm.json --test-size",
        "import hf:vit.json --backend torchvision",
        "diff 0.bin built/t/bin/batch-00000.bin --shape 3,12,12",
        "match data/ant/0.png 0.bin --shape 3,12,12",
    ],
)
@pytest.mark.slow
def test_a_command_succeeds(released, command):
    assert main(command.split()) == 0


@pytest.mark.parametrize("flags", DROP_INS)
def test_a_drop_in_command_takes_its_flags(flags):
    """`tests/compat/test_compat.py` runs each of them."""
    assert not build_parser("compat").parse_known_args(["compat", *flags.split()])[1]


def test_the_targets_and_profiles(released):
    listed = released.execute([BIN / "snakemake", "-s", ROOT / "Snakefile", "--list-target-rules"])
    assert set(listed.out.split()) >= {
        *("all", "parity", "imagenet_val_bin", "coco_val_bin", "mmocr_test_bin"),
        *("imagenet_convnet", "arrays_ofrecord"),
    }
    assert all((ROOT / "profiles" / name / "config.yaml").exists() for name in ("slurm", "generic"))


def test_the_runner_lists(project):
    out = project.target(naming="stem", lists=["val_label", "info", "paths"]).bake()
    assert (out / "val_label.txt").read_text().startswith("000.png 0\n")
    assert (out / "inputs.info").read_text().startswith(f"0 {out}/bin/000.bin 12 12\n")
    assert (out / "inputs.txt").read_text().startswith(f"{out}/bin/000.bin\n")


def test_the_python_names(released):
    image = released.pictures[0]
    for name in PRESETS.split():
        assert tensorbake.apply_recipe(name, image).size > 0
    array = tensorbake.apply_recipe(recipe=small_recipe(), image=image.read_bytes())
    for built in (tensorbake.open_target(folder="built/t"), tensorbake.BuiltTarget("built/t")):
        np.testing.assert_array_equal(built[0][0], array)
        assert (built[-1][1], len(built), built.labels.tolist()) == (2, 3, [0, 1, 2])
        assert built.manifest[0]["source"] == "ant/0.png"
        assert built.provenance["format_version"] == 1
    with pytest.raises(tensorbake.UserError):
        tensorbake.open_target("data")
