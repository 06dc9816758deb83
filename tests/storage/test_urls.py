"""A URL is refused, before any request, wherever only a local path can serve."""

import pickle

import pytest

from tensorbake.cli import main
from tensorbake.config.loading import load_config
from tensorbake.errors import UserError
from tensorbake.storage import absolute, as_path

URL = "s3://bucket/key"
TARGET = "imagenet_val_bin"


def target(**keys):
    return {"targets": {TARGET: keys}}


def runner(**keys):
    return {"evaluations": {"e": {"target": TARGET, "runner": keys}}}


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"output_dir": URL}, "`output_dir` takes a local path.*set the target's `upload`"),
        ({"cache_dir": "gs://bucket"}, "`cache_dir` takes a local path"),
        (target(model=URL), "model` takes a local path.*Copy it to a disk"),
        (target(subset={"list": URL}), "subset.list` takes a local path"),
        (target(recipe=[{"python": {"function": f"{URL}.py:f"}}]), "function` takes a local"),
        (runner(onnx="https://example.invalid/m.onnx"), "runner.onnx` takes a local path"),
        (runner(python="a.py:f", depends=["a", URL]), "runner.depends` takes a local path"),
        (
            {"datasets": {"d": {"kind": "python", "function": "a.py:f", "path": URL}}},
            "with `kind: python`, takes a local path",
        ),
        ({"imagenet": "hf://datasets/a"}, "This one starts with `hf://`"),
        ({"imagenet": "s3://key:hush@bucket/a"}, "cannot hold a password"),
        ({"imagenet": "https://example.invalid/a.tar?Signature=hush"}, "or a signed query"),
        (target(upload="somewhere/else"), "upload: expected a URL"),
        (target(upload="https://example.invalid/a"), "upload: expected a URL"),
        (
            {"targets": {TARGET: {"upload": URL}, "coco_val_bin": {"upload": f"{URL}/coco"}}},
            "Give each a prefix of its own",
        ),
    ],
)
def test_in_the_config(settings, message):
    with pytest.raises(UserError, match=message) as raised:
        load_config(settings)
    assert "hush" not in str(raised.value)


def test_a_functions_arguments_may_hold_one():
    load_config(runner(python="a.py:f", args={"outputs": URL}))


@pytest.mark.parametrize(
    "words", [["init", URL], ["preview", URL], ["score", "t", URL], ["diff", URL, "b"]]
)
def test_on_the_command_line(words, capsys):
    assert main(words) == 1
    assert "takes a local path, not a URL" in capsys.readouterr().err


def test_an_objects_path_behaves_as_a_path():
    path = as_path(f"{URL}/a.tar")
    assert [str(path.parent / "b"), str(path.parents[1])] == [f"{URL}/b", "s3://bucket"]
    assert str(path.relative_to(as_path(URL))) == path.name == "a.tar"
    assert absolute(f"{URL}/b/../a.tar") == path == pickle.loads(pickle.dumps(path))
