"""The configs in examples/, on the data that its script draws."""

import runpy
import shutil

import numpy as np
import pytest
from project import ROOT, Project

import tensorbake
from tensorbake.config.reading import read_config_file

EXAMPLES = ROOT / "examples"
# The shapes of the first sample's tensors, and a line of a list that the example writes.
EXPECTED = {
    "classification": ({"image": (3, 224, 224)}, ("labels.txt", "input_00005.bin 1")),
    "detection": ({"image": (3, 640, 640)}, ("letterbox.txt", "000000000001.bin 1.608040 0 41")),
    "ocr": ({"image": (3, 48, 320)}, ("texts.txt", "2.npy\tPlatform 9")),
    "own-function": ({"image": (1, 128, 128)}, None),
    "pose": ({"image": (3, 256, 192), "mirrored": (3, 256, 192)}, None),
    "segmentation": ({"image": (3, 256, 256), "mask": (256, 256)}, None),
    "super-resolution": ({"image": (3, 86, 99), "original": (3, 344, 396)}, None),
}


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("examples")
    shutil.copy(EXAMPLES / "own_steps.py", folder)
    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(folder)
        runpy.run_path(str(EXAMPLES / "make_data.py"), run_name="__main__")
        yield folder


@pytest.mark.parametrize("name", sorted(path.stem for path in EXAMPLES.glob("*.yaml")))
def test_example(name, folder):
    project = Project(folder)
    project.config = read_config_file(EXAMPLES / f"{name}.yaml")
    out = project.bake(name)
    sample, (shapes, listed) = tensorbake.open_target(out).sample(0), EXPECTED[name]
    assert {key: array.shape for key, array in sample.items()} == shapes
    if listed:
        assert listed[1] in (out / listed[0]).read_text().splitlines()
    if name == "segmentation":
        assert set(np.unique(sample["mask"])) == {0, 10, 11}
    if name == "pose":
        np.testing.assert_array_equal(sample["mirrored"], sample["image"][..., ::-1])
    assert f"({name}.yaml)" in (EXAMPLES / "README.md").read_text()
