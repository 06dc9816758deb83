import json
import shutil

import numpy as np
import pytest
from PIL import Image
from project import small_recipe, small_tensor

from tensorbake.cli import main

DECODE, *_, NORMALIZE, TENSOR = small_recipe()


@pytest.fixture
def stats(project, capsys, monkeypatch):
    monkeypatch.chdir(project.folder)

    def run(*words):
        project.set(cache_dir="cache").save()
        assert main(["stats", *words]) == 0
        said = capsys.readouterr().out
        return json.loads(said) if "--json" in words else said

    return run


def assert_moments(found, pixels):
    np.testing.assert_allclose(found["mean"], pixels.mean(axis=0), atol=1e-6)
    np.testing.assert_allclose(found["std"], pixels.std(axis=0), atol=1e-6)


@pytest.mark.parametrize(
    "late",
    [
        {"pad": {"height": 50, "width": 50, "align": "center", "value": 0}},
        {
            "resize": {
                "scale": 2,
                "rounding": "floor",
                "filter": "opencv-linear",
                "precision": "float32",
            }
        },
    ],
)
def test_counts_and_moments_of_whole_images(project, stats, late):
    project.target(recipe=[DECODE, late, NORMALIZE, TENSOR])
    found = stats("t", "--json")
    assert (found["t"]["samples"], found["shared"]) == (10, [])
    assert found["t"]["per_class"] == {"ant": 4, "bee": 3, "cat": 3}
    images = [np.reshape(Image.open(path), (-1, 3)) for path in project.pictures]
    assert_moments(found["t"], np.concatenate(images) / 255)


def test_moments_are_those_of_the_crops_with_or_without_the_cache(project, stats):
    before = stats("t", "--json")
    tensors = np.float64([small_tensor(path) for path in project.pictures])
    assert_moments(
        before["t"],
        tensors.transpose(0, 2, 3, 1).reshape(-1, 3) * [0.2, 0.3, 0.4] + [0.5, 0.4, 0.3],
    )
    project.bake()
    assert stats("t", "--json") == before


def test_images_that_leak_between_targets(project, stats):
    other = project.folder / "other"
    shutil.copytree(project.data / "bee", other / "bee", ignore=lambda *_: ["004.png", "007.png"])
    shutil.copy(project.data / "ant/000.png", project.data / "cat/copy.png")
    project.set(datasets={"other": {"kind": "folder", "path": str(other)}})
    project.set(targets={"u": project.config["targets"]["t"] | {"dataset": "other"}})
    found = stats("t", "u", "--json")
    assert found["shared"] == [["ant/000.png", "cat/copy.png"], ["bee/001.png", "bee/001.png"]]
    assert found["t"]["leaked"] == found["u"]["leaked"] == ["bee/001.png"]
    assert "more than one target: 1\n  t: bee/001.png = u: bee/001.png" in stats("t", "u")


def test_a_bad_image_is_never_left_out_silently(project, stats, capsys):
    (project.data / "ant/000.png").write_text("<html>")
    project.save()
    assert main(["stats", "t"]) == 1 and "ant/000.png  not an image" in capsys.readouterr().err
    project.set(on_error="skip")
    found = stats("t", "--json")["t"]
    assert (found["samples"], found["skipped"]) == (9, ["ant/000.png"])
