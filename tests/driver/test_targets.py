"""The five default targets, as a user runs them."""

import hashlib
import json
import pickle
import re
import shutil
import tarfile

import numpy as np
import pytest
from project import BIN, ROOT, Project, contents

from tensorbake.builder.plan.planner import Execution, make_plan
from tensorbake.config.loading import load_config

TARGETS = [
    *("imagenet_val_bin", "coco_val_bin", "mmocr_test_bin"),
    *("imagenet_convnet", "arrays_ofrecord"),
]


@pytest.fixture
def bare(tmp_path):
    project = Project(tmp_path)
    project.config = {"on_error": "fail"}
    return project


def digests(folder):
    return {name: hashlib.sha256(data).hexdigest() for name, data in contents(folder).items()}


def expected(shared, name):
    return json.loads((shared / "expected" / f"{name}.json").read_text())["outputs"]


def expected_digests(shared, name):
    return {file: metadata["sha256"] for file, metadata in expected(shared, name).items()}


@pytest.mark.slow
def test_all_targets_build_from_demo_data_exactly_as_the_dry_run_said(bare):
    command = [BIN / "snakemake", "-s", ROOT / "Snakefile", "--cores", "32"]
    promised = bare.execute([*command, "-n"])
    assert not (bare.folder / "results").exists()
    run = bare.execute(command)
    assert run.jobs == promised.jobs
    assert {"decode_shard", "screen_samples", "emit_shard", "publish_target"} < set(run.jobs)
    assert bare.tensorbake("verify").out.count("as recorded") == len(TARGETS)

    shutil.rmtree(bare.folder / ".cache")
    again = bare.execute(command)
    assert "Nothing to be done" in again.text
    for name in TARGETS:
        note = rf"{name}.*: using generated demo data"
        assert all(re.search(note, one.err) for one in (promised, run, again))
        for data in contents(bare.folder / "results" / name).values():
            assert bytes(bare.folder) not in data

    bare.execute([*command, "--report", "report.html"])
    assert (bare.folder / "report.html").read_text().count("data:image/png") >= len(TARGETS)


@pytest.mark.slow
def test_jobs_are_capped_at_the_real_cores(bare):
    from tensorbake.driver.machine import usable_cores

    run = bare.execute([*bare.command("mmocr_test_bin"), "--cores", "999"])
    assert f"Provided cores: {usable_cores()}\n" in run.log
    assert "Provided resources: mem_mb=" in run.log


@pytest.mark.slow
@pytest.mark.parametrize("environment", [{}, {"TENSORBAKE_NO_NATIVE": "1"}])
def test_imagenet_equals_the_smlp_script(bare, shared, environment):
    path = f"imagenet={shared / 'data/imagenet'}"
    run = bare.snakemake("imagenet_val_bin", "--config", path, env=environment)
    assert ("slower path" in run.err) == bool(environment)
    out = bare.folder / "results/imagenet_val_bin"
    assert digests(out / "bin") == expected_digests(shared, "smlp")
    assert {path.stat().st_mode & 0o777 for path in (out / "bin").iterdir()} == {0o644}
    labels = np.load(out / "labels.npy")
    assert (labels.dtype, labels.shape) == (np.int64, (205, 1))
    assert labels[[0, 1, -1], 0].tolist() == [0, 5, 995]


@pytest.mark.slow
def test_validation_tar_and_class_folders_agree(bare, shared, tmp_path):
    images = sorted((shared / "data/ilsvrc_val").iterdir())
    table = (shared / "data/odd/labels/LOC_val_solution.csv").read_text().splitlines()[1:]
    wnids = {row.split(",")[0]: row.split(",")[1][:9] for row in table}
    (tmp_path / "downloads").mkdir()
    with tarfile.open(tmp_path / "downloads/ILSVRC2012_img_val.tar", "w") as tar:
        for image in images:
            tar.add(image, image.name)
            (tmp_path / "sorted/val" / wnids[image.stem]).mkdir(parents=True, exist_ok=True)
            shutil.copy(image, tmp_path / "sorted/val" / wnids[image.stem])
    with tarfile.open(tmp_path / "downloads/ILSVRC2012_devkit_t12.tar.gz", "w:gz") as tar:
        tar.add(shared / "data/devkit", "ILSVRC2012_devkit_t12/data")

    out = bare.folder / "results/imagenet_val_bin"
    assert bare.snakemake("imagenet_val_bin", "--config", "imagenet=downloads").decoded == 20
    lines = (shared / "data/odd/labels/val_label.txt").read_text().splitlines()
    truth = {name: int(label) for name, label in map(str.split, lines)}
    assert {line["source"]: line["label"] for line in bare.manifest("imagenet_val_bin")} == truth
    assert np.load(out / "labels.npy").ravel().tolist() == sorted(truth.values())

    tensors, labels = contents(out / "bin"), (out / "labels.npy").read_bytes()
    shutil.rmtree(bare.folder / ".cache")
    shutil.rmtree(bare.folder / "results")
    bare.snakemake("imagenet_val_bin", "--config", "imagenet=sorted")
    assert (contents(out / "bin"), (out / "labels.npy").read_bytes()) == (tensors, labels)


@pytest.mark.slow
@pytest.mark.parametrize("zipped", [False, True])
def test_coco_equals_the_solov2_script(bare, shared, zipped):
    path = shared / "data/coco"
    if zipped:
        path = shutil.make_archive(bare.folder / "val2017", "zip", path, "val2017")
    out = bare.bake("coco_val_bin", coco=str(path))
    assert digests(out / "bin") == expected_digests(shared, "solov2")
    for name, metadata in expected(shared, "solov2").items():
        data = (out / "meta" / name.replace(".bin", ".pk")).read_bytes()
        assert b"numpy" not in data and data[1] <= 4
        wanted = {k: tuple(v) if isinstance(v, list) else v for k, v in metadata["meta"].items()}
        assert pickle.loads(data) == wanted
    shutil.rmtree(out)


def test_ocr_words_equal_satrn(bare, shared):
    bare.set(datasets={"ocr": {"path": str(shared / "data/ocr/recog"), "annotations": "label.txt"}})
    out = bare.bake("mmocr_test_bin")
    assert digests(out / "bin") == expected_digests(shared, "satrn_small")
    line = next(x for x in bare.manifest("mmocr_test_bin") if x["file"] == "bin/1223731.bin")
    assert (line["text"], line["shape"], line["valid_ratio"]) == ("GRAND", [3, 32, 100], 1)


@pytest.mark.parametrize("name", ["satrn_small", "dbnet_r18", "dbnet_mixed"])
def test_mmocr_configs_equal_the_mmocr_script(bare, shared, name):
    config = shared / "data/ocr/configs" / f"{name}.py"
    bare.set(targets={"mmocr_test_bin": {"mmocr_config": str(config)}})
    out = bare.bake("mmocr_test_bin")
    assert digests(out / "bin") == expected_digests(shared, name)
    shutil.rmtree(out)


def test_few_jobs_share_the_cores_and_many_take_one_each(bare):
    def most_cores(shard_size):
        config = load_config({"output_dir": str(bare.folder / "out"), "shard_size": shard_size})
        plan = make_plan(config, "arrays_ofrecord", Execution(cores=8))
        return max(job.threads for job in plan.build.jobs.values())

    # The small `test` split takes no share from the one job of `train`.
    assert (most_cores(1000), most_cores(50)) == (8, 1)
