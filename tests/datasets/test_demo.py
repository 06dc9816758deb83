import subprocess
import sys

import pytest

from tensorbake.containers import SampleReader
from tensorbake.datasets import Context, load_dataset
from tensorbake.datasets.demo import demo_dataset, generate
from tensorbake.datasets.detect import detect
from tensorbake.errors import UserError
from tensorbake.support.limits import Limits

DEMOS = [
    {"kind": "imagenet"},
    {"kind": "coco"},
    {"kind": "ocr"},
    {"kind": "arrays"},
    {"kind": "arrays", "demo": "integers"},
]


def contents(listing):
    with SampleReader(Limits()) as reader:
        return {s.source: (s.group, s.label, s.extra, reader.read(s)) for s in listing.samples}


def files_in(folder):
    return {p.relative_to(folder): p.read_bytes() for p in folder.rglob("*") if p.is_file()}


@pytest.mark.parametrize("settings", DEMOS, ids=str)
@pytest.mark.slow
def test_the_plan_made_beforehand_is_the_listing_of_what_is_generated(settings, tmp_path):
    folder, context = tmp_path / "demo", Context(tmp_path / "index")
    dataset = load_dataset(settings, "demo")
    stand_in = demo_dataset(dataset, folder)
    splits = stand_in.splits(context)
    planned = {split: stand_in.list_samples(split, context) for split in splits or [None]}
    assert not folder.exists()

    generate(dataset, folder)
    real = load_dataset({**settings, "path": str(folder)}, "demo")
    assert detect(folder, context).accounts[0].reading.settings["kind"] == settings["kind"]
    assert real.splits(context) == splits
    for split, listing in planned.items():
        found = real.list_samples(split, context)
        assert contents(listing) == contents(found)
        assert (listing.class_names, listing.notes) == (found.class_names, found.notes)
    if pipeline := real.own_pipeline(context):
        assert stand_in.own_pipeline(context).spec == pipeline.spec

    generate(dataset, tmp_path / "again")
    assert files_in(folder) == files_in(tmp_path / "again")


def test_planning_and_reading_import_no_heavy_library(tmp_path):
    program = """
import sys
from pathlib import Path
from tensorbake.datasets import Context, load_dataset
from tensorbake.datasets.demo import demo_dataset
for kind, split in {"imagenet": "val", "coco": "val", "ocr": None, "arrays": "test"}.items():
    dataset = demo_dataset(load_dataset({"kind": kind}, kind), Path("demo"))
    assert dataset.list_samples(split, Context(Path("index"))).samples
print(*{"numpy", "scipy", "cv2", "PIL", "tarfile"} & set(sys.modules))
"""
    run = subprocess.run([sys.executable, "-c", program], cwd=tmp_path, capture_output=True)
    assert (run.returncode, run.stdout.strip()) == (0, b""), run.stderr


@pytest.mark.parametrize(
    ("settings", "message"),
    [({"kind": "folder"}, "no demo data"), ({"kind": "imagenet", "labels": "x"}, "but no `path`")],
)
def test_demo_data_is_never_a_fallback(settings, message, tmp_path):
    with pytest.raises(UserError, match=message):
        demo_dataset(load_dataset(settings, "x"), tmp_path)
