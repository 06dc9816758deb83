"""A step, a dataset kind and a format from another package."""

import json
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from PIL import Image
from project import draw, small_recipe

import tensorbake
from tensorbake.config.schema import config_schema
from tensorbake.errors import UserError

BYTES = {"tensor": {"layout": "hwc", "dtype": "uint8"}}


@pytest.fixture(scope="module")
def installed(tmp_path_factory):
    folder = tmp_path_factory.mktemp("plugin")
    source = shutil.copytree(Path(__file__).parent / "plugin", folder / "source")
    install = [sys.executable, "-m", "pip", "install", "--target", folder / "site-packages", source]
    subprocess.run(install, check=True, capture_output=True)
    return folder / "site-packages"


@pytest.fixture
def project(project, installed, monkeypatch):
    monkeypatch.syspath_prepend(installed)
    monkeypatch.setenv("PYTHONPATH", str(installed))
    for number, label in enumerate([7, 2, 5]):
        draw(project.folder / f"flat/{number}_{label}.png", number, (6, 6))
    dataset = {"kind": "by_suffix", "path": str(project.folder / "flat"), "separator": "_"}
    recipe = [small_recipe()[0], {"posterize": {"bits": 2}}, BYTES]
    project.set(datasets={"pictures": dataset})
    return project.target(recipe=recipe, format="jsonl", label_key="y", samples_per_file=2)


@pytest.mark.slow
def test_all_three_in_a_real_run(project):
    assert project.snakemake().decoded == 3
    wanted = [np.asarray(Image.open(path)) & 0xC0 for path in sorted(project.folder.glob("flat/*"))]
    built = tensorbake.open_target(project.out)
    np.testing.assert_array_equal([array for array, _ in built], wanted)
    assert json.loads((project.out / "train/part-00001.jsonl").read_bytes())["y"] == 5
    assert not project.plan(cache_dir=str(project.folder / ".cache/tensorbake")).stale


@pytest.mark.slow
def test_a_new_version_of_the_plugin_rebuilds(project, installed, monkeypatch, tmp_path):
    project.bake()
    newer = shutil.copytree(installed, tmp_path / "site-packages")
    (metadata,) = newer.glob("*.dist-info/METADATA")
    metadata.write_text(metadata.read_text().replace("Version: 1.0", "Version: 1.1"))
    monkeypatch.syspath_prepend(newer)
    assert project.plan().to_decode


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"targets": {"t": {"labelkey": "y"}}}, "Did you mean `label_key`"),
        ({"targets": {"t": {"format": "jsonls"}}}, "Did you mean `jsonl`"),
        ({"datasets": {"pictures": {"seperator": "_"}}}, "Did you mean `separator`"),
        ({"datasets": {"pictures": {"separator": "-"}}}, r"example_plugin\.py, line \d+: ValueErr"),
    ],
)
@pytest.mark.slow
def test_mistakes_are_named(project, settings, message):
    draw(project.folder / "flat/x_1.png", 1)
    with pytest.raises(UserError, match=message):
        project.set(**settings).plan()


def test_the_schema_knows_the_formats_keys(project):
    assert "label_key" in json.dumps(config_schema())
