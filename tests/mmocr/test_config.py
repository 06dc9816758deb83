import json

import pytest
from input_files import named, read_all, write, write_lmdb

from tensorbake.datasets import Context
from tensorbake.errors import UserError
from tensorbake.mmocr import load_target
from tensorbake.mmocr.config import read_config

PIPELINE = [{"type": "LoadImageFromFile"}, {"type": "DefaultFormatBundle"}]


def test_bases_merge_as_in_mmcv(tmp_path, monkeypatch):
    monkeypatch.setenv("ROOT", "/data")
    files = {
        "base/a.py": "a = dict(x=dict(p=1, q=2), y=dict(p=1), z=[1, 2])\nhere = '{{fileDirname}}'",
        "base/b.yaml": "b: {size: 3}",
        "main.py": """
import os
_base_ = ["base/a.py", os.path.join("base", "b.yaml")]
a = dict(x=dict(q=3), y=dict(_delete_=True, r=4), z=[{{_base_.b.size}}])
root = '{{$ROOT:/default}}', '{{$UNSET:/default}}', "{{ fileBasenameNoExtension }}"
""",
    }
    folder = write(tmp_path / """it's "odd" {猫}""", files)
    assert read_config(folder / "main.py") == {
        "a": {"x": {"p": 1, "q": 3}, "y": {"r": 4}, "z": [3]},
        "b": {"size": 3},
        "here": str(folder / "base"),
        "root": ("/data", "/default", "main"),
    }


def test_a_1x_config_can_change_what_it_inherits(tmp_path):
    main = """
_base_ = "base.py"
words = _base_.words
words.pipeline = _base_.steps
words.pipeline[0].size = 2
_base_.model.update(head=dict(a=2))
"""
    base = "steps = [dict(size=1)]\nwords = dict(pipeline=None)\nmodel = dict(head=dict(a=1, b=1))"
    config = read_config(write(tmp_path, {"base.py": base, "main.py": main}) / "main.py")
    assert config["words"] == {"pipeline": [{"size": 2}]}
    assert config["model"] == {"head": {"a": 2, "b": 1}}


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("a = (", r"main\.py, line 1"),
        ("a = 1\nb = c", r"main\.py, line 2: NameError"),
        ("import absent_library", "outside MMOCR's environment"),
        ("_base_ = 'main.py'", "its own `_base_`"),
        ("_base_ = 'gone.py'", r"gone\.py does not exist"),
        ("_base_ = ['base.py', 'base.py']", "two of its `_base_` files set a"),
        ("_base_ = 'base.py'\nb = {{_base_.c}}", "have no `c`"),
        ("_base_ = 'absent_library::x.py'", "not installed"),
        ("a = 1", "no test set"),
        ("data = dict(test=dict(type='OCRDataset', pipeline=[dict(type='X')]))", "loads no image"),
        (f"data = dict(test=dict(type='OCRDataset', pipeline={PIPELINE}))", "'ann_file'"),
        (f"data = dict(test=dict(type='Mine', pipeline={PIPELINE}))", "`Mine` cannot be listed"),
    ],
)
def test_mistakes_are_named(text, message, tmp_path):
    with pytest.raises(UserError, match=message):
        load_target(write(tmp_path, {"main.py": text, "base.py": "a = 1"}) / "main.py", "auto")


def listing_for(text, folder, monkeypatch):
    monkeypatch.chdir(folder)
    dataset, _ = load_target(write(folder / "configs/main.py", text), "auto")
    return dataset.list_samples(None, Context(folder / "index"))


def word_set(name, **keys):
    parser = {"type": "LineStrParser", "keys": ["text", "filename"], "separator": "|"}
    places = {"ann_file": f"{name}/label.txt", "img_prefix": name}
    return {"type": "OCRDataset", **places, "loader": {"parser": parser}, "pipeline": None, **keys}


def test_several_sets_keep_equal_names_apart(tmp_path, monkeypatch):
    images = named("one/a.jpg", "two/a.jpg")
    write(tmp_path, images | {"one/label.txt": "first word|a.jpg", "two/label.txt": "second|a.jpg"})
    sets = [word_set("one"), word_set("two")]
    test = {"type": "UniformConcatDataset", "datasets": sets, "pipeline": PIPELINE}
    listing = listing_for(f"data = dict(test={test})", tmp_path, monkeypatch)
    assert read_all(listing.samples) == images
    assert [sample.extra["text"] for sample in listing.samples] == ["first word", "second"]

    sets[1]["pipeline"] = PIPELINE[:1]
    with pytest.raises(UserError, match="different pipelines"):
        listing_for(f"data = dict(test={test})", tmp_path, monkeypatch)


@pytest.mark.parametrize(
    ("indices", "texts"), [(None, "abc"), (2, "ab"), (-1, "c"), ([2, 0], "ca")]
)
@pytest.mark.parametrize("kind", ["OCRDataset", "RecogLMDBDataset"])
def test_1x_datasets(kind, indices, texts, tmp_path, monkeypatch):
    if kind == "OCRDataset":
        rows = [{"img_path": f"{text}.jpg", "instances": [{"text": text}]} for text in "abc"]
        images = {f"imgs/{text}.jpg": text for text in "abc"}
        write(tmp_path / "data", images | {"labels": json.dumps({"data_list": rows})})
    else:
        keys = [(key, n, t) for key in ("image", "label") for n, t in enumerate("abc", 1)]
        values = {f"{key}-{n:09d}": text.encode() for key, n, text in keys}
        write_lmdb(tmp_path / "data/labels", {"num-samples": b"3", **values})
    places = {"data_root": "data", "ann_file": "labels", "data_prefix": {"img_path": "imgs/"}}
    dataset = {"type": kind, **places, "indices": indices, "pipeline": PIPELINE}
    text = f"model = dict(type='X')\ntest_dataloader = dict(dataset={dataset})"
    samples = listing_for(text, tmp_path, monkeypatch).samples
    assert "".join(sample.extra["text"] for sample in samples) == texts
    assert b"".join(read_all(samples).values()) == texts.encode()
    assert not any("/" in sample.source for sample in samples)
