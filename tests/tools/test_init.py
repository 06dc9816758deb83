import pytest

from tensorbake.datasets import load_dataset
from tensorbake.datasets.demo import generate


@pytest.mark.parametrize(
    ("kind", "target"),
    [
        ("folder", "images_bin"),
        ("imagenet", "imagenet_val_bin"),
        ("coco", "coco_val_bin"),
        ("ocr", "mmocr_test_bin"),
        ("arrays", "arrays_ofrecord"),
    ],
)
def test_init_then_run(project, kind, target):
    data = project.data
    if kind != "folder":
        (data := project.folder / "it's #1: data").mkdir()
        generate(load_dataset({"kind": kind}, ""), data)
    project.save = lambda: None
    assert f"tensorbake run {target}" in project.tensorbake("init", data).out
    assert "already exists" in project.tensorbake("init", data, ok=False).err
    assert "demo" not in project.tensorbake("run").err.replace(str(project.folder), "")
    assert [path.name for path in project.out.parent.glob("[!.]*")] == [target]
