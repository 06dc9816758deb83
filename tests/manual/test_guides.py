"""Follow each guide as a reader would. docs/development/testing.md says how blocks are marked."""

import json
import os
import pickle
import re
import shlex
import shutil
from pathlib import Path

import numpy as np
import pytest
import yaml
from pictures import MEAN, STD, scene
from PIL import Image
from project import BIN, ROOT, Project
from scoring import save_linear_model

import tensorbake
from tensorbake.cli import build_parser
from tensorbake.config.reading import merge
from tensorbake.datasets import load_dataset
from tensorbake.datasets.demo import generate

DOCS = ROOT / "docs"
QUICK_START = DOCS / "get-started/quick-start.md"
PAGES = [ROOT / "README.md", *sorted([*DOCS.glob("get-started/*.md"), *DOCS.glob("guides/*.md")])]
BLOCK = re.compile(r"^(?:<!-- (file|not run): ([^\n]*) -->\n)?```(\w*)\n(.*?)^```", re.M | re.S)
CLASSES = {"goldfish": 1, "tabby": 281, "pizza": 963}
MMOCR_CONFIG = """
pipeline = [
    dict(type="LoadImageFromFile"),
    dict(type="ResizeOCR", height=32, min_width=100, max_width=100, keep_aspect_ratio=False),
    dict(type="ToTensorOCR"),
    dict(type="Collect", keys=["img"], meta_keys=[]),
]
parser = dict(type="LineStrParser", keys=["filename", "text"], keys_idx=[0, 1], separator=" ")
loader = dict(type="AnnFileLoader", file_format="txt", parser=parser)
files = dict(img_prefix="words", ann_file="words/label.txt")
data = dict(test=dict(type="OCRDataset", loader=loader, pipeline=pipeline, **files))
"""


def follow(page, project, places):
    """`places` has our stand-in for each path that the page takes as given."""
    text = page.read_text()
    for theirs, ours in places.items():
        text = text.replace(theirs, ours)
    for marker, argument, language, code in BLOCK.findall(text):
        named = re.match(r"# (\S+\.\w+)\n", code)
        if marker == "file" or named:
            write(project.folder / (argument or named[1]), code)
        elif language == "sh":
            for words in filter(None, (shlex.split(line, True) for line in code.splitlines())):
                if marker == "not run":
                    check_arguments(words)
                elif words[0] == "cd":
                    project = Project(project.folder / words[1])
                else:
                    project.execute([BIN / words[0], *words[1:]])


def write(path, text):
    if path.suffix == ".yaml" and path.exists():
        text = yaml.safe_dump(merge(yaml.safe_load(path.read_text()), yaml.safe_load(text)))
    path.write_text(text)


def check_arguments(words):
    if words[0] == "tensorbake":
        arguments, unknown = build_parser(words[1]).parse_known_args(words[1:])
        assert arguments.passed_on is not None or not unknown


def add_photos_and_model(folder):
    """Each class has one channel far brighter than the others, and the model finds it."""
    weights = np.zeros((3, 1000))
    for channel, (name, label) in enumerate(CLASSES.items()):
        weights[channel, label] = 1
        (folder / "photos" / name).mkdir(parents=True)
        for number in range(1, 13):
            pixels = scene(60, 80, 20 * channel + number) // 3
            pixels[..., channel] += 160
            Image.fromarray(pixels).save(folder / "photos" / name / f"{number}.jpg")
    save_linear_model(folder / "model.onnx", weights, side=224, name="input")


def add_hub_cache(folder):
    """What the Hugging Face client keeps of a model whose config it has fetched before."""
    model, revision = folder / "models--timm--resnet18.a1_in1k", "0" * 40
    settings = {"input_size": [3, 224, 224], "interpolation": "bicubic", "mean": MEAN, "std": STD}
    for name, text in {
        "refs/main": revision,
        f"snapshots/{revision}/config.json": json.dumps({"pretrained_cfg": settings}),
    }.items():
        (model / name).parent.mkdir(parents=True)
        (model / name).write_text(text)


@pytest.fixture(scope="module")
def given(tmp_path_factory):
    """A folder with the data that the pages take as given, and an environment without network."""
    folder = tmp_path_factory.mktemp("given")
    generate(load_dataset({"kind": "imagenet"}, "imagenet"), folder / "ilsvrc2012")
    add_hub_cache(folder / "hub")
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("HF_HUB_CACHE", str(folder / "hub"))
        patch.setenv("HF_HUB_OFFLINE", "1")
        patch.setenv("PATH", f"{BIN}{os.pathsep}{os.environ['PATH']}")
        yield folder


@pytest.fixture(scope="module")
def quick_start(given):
    add_photos_and_model(folder := given / "quick-start")
    follow(QUICK_START, Project(folder), {})
    return folder


def top1(evaluation):
    return json.loads(Path("results", evaluation, "score.json").read_text())["top1"]


def opened(target):
    return tensorbake.open_target(Path("results", target))


def own_code_results():
    rows = opened("framed").sample(0)["valid"].sum(axis=1).tolist()
    return (
        rows == [0] * 4 + [40] * 30 + [0] * 4
        and opened("with_one_hot").sample(0)["target"].argmax() == 1
        and [row["camera"] for row in opened("listed").manifest] == ["left", "right"]
        and opened("listed")[0][0].shape == (3, 32, 64)
        and Path("results/renamed/bin/GOLDFISH/00000001.bin").exists()
        and pickle.loads(Path("results/with_sizes/sizes.pkl").read_bytes())["tabby/1.jpg"]
        == [60, 80]
    )


# What each page must have led to, beyond its commands' success.
RESULTS = {
    "README": lambda: top1("accuracy") == 1 and len(opened("imagenet_val_bin")) == 24,
    "installing": lambda: len(opened("imagenet_val_bin")) == 24,
    "quick-start": lambda: top1("accuracy") == 1 and len(opened("images_bin")) == 36,
    "clusters": lambda: not Path("results/imagenet_val_bin").exists(),
    "exporting": lambda: Path("served.onnx").exists(),
    "low-accuracy": lambda: Path("results/images_bin.preview.png").exists(),
    "mmocr": lambda: opened("satrn")[0][0].shape == (3, 32, 100),
    "object-storage": lambda: len(opened("imagenet_val_bin")) == 24,
    "other-tasks": lambda: Path("examples/results/segmentation.preview.png").exists(),
    "preparing-a-dataset": lambda: len(opened("trial")) == 12,
    "quantising": lambda: top1("int8") == 1 and len(opened("held_out")) == 4,
    "replacing-a-script": lambda: len(os.listdir("prep_dataset")) == 24,
    "testing-on-a-device": lambda: top1("board") == 1 and len(os.listdir("outputs")) == 36,
    "training": lambda: sorted(os.listdir("results/shards/train")) == ["shard-000000.tar"],
    "troubleshooting": lambda: top1("accuracy") == 1,
    "your-own-code": own_code_results,
}


@pytest.mark.slow
@pytest.mark.parametrize(
    "page", [page for page in PAGES if "```sh" in page.read_text()], ids=lambda page: page.stem
)
def test_page(page, given, request, tmp_path, monkeypatch):
    folder, places = tmp_path / "project", {"/data/ilsvrc2012": str(given / "ilsvrc2012")}
    places["--samples 500"] = "--samples 3"
    if page.stem == "README":
        add_photos_and_model(folder)
        shutil.copy(
            request.getfixturevalue("quick_start") / "photos/classes.csv", folder / "photos"
        )
        places["snakemake --cores 32"] = f"snakemake --cores 32 --snakefile={ROOT}/Snakefile"
    elif page == QUICK_START or "quick-start.md" in page.read_text():
        shutil.copytree(request.getfixturevalue("quick_start"), folder)
    project = Project(folder)
    if page.stem == "mmocr":
        generate(load_dataset({"kind": "ocr"}, "ocr"), folder / "words")
        (folder / "configs/textrecog/satrn").mkdir(parents=True)
        (folder / "configs/textrecog/satrn/satrn_small.py").write_text(MMOCR_CONFIG)
    if page.stem == "object-storage":
        bucket = request.getfixturevalue("bucket")
        bucket.put_folder(given / "ilsvrc2012", "ilsvrc2012")
        places = {"s3://data": bucket.url}
    if page != QUICK_START:
        follow(page, project, places)
    monkeypatch.chdir(folder)
    assert RESULTS[page.stem]()
