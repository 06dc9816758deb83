"""`score`, on outputs that are named and shaped as real runners leave them."""

import json
import os

import numpy as np
import pytest
from project import Project, draw, small_recipe

from tensorbake.cli import main
from tensorbake.datasets.imagenet.devkit import packaged_classes

WNIDS = sorted(packaged_classes().wnids)
LABELS = np.arange(5, 1000, 100)
# The place of the right class among each sample's scores: 6 of 10 are first, and 8 in the top five.
RANKS = [0, 0, 0, 0, 0, 0, 1, 4, 5, 700]


@pytest.fixture
def target(tmp_path):
    project = Project(tmp_path)
    for label in LABELS:
        draw(project.data / WNIDS[label] / f"v{label}.x.png", int(label))
    return project.set(datasets={"pictures": {"kind": "imagenet"}})


def logits(labels=LABELS, classes=1000):
    random = np.random.default_rng(0)
    rows = random.normal(size=(len(labels), classes)).astype("f4")
    for row, label, rank in zip(rows, labels, RANKS, strict=True):
        other = np.argsort(-row)[rank]
        row[[label, other]] = row[[other, label]]
    return rows


def write(path, values):
    path.parent.mkdir(parents=True, exist_ok=True)
    writers = {".npy": np.save, ".txt": np.savetxt}
    writers.get(path.suffix.lower(), lambda path, values: values.tofile(path))(path, values)


def dump(project, rows, name="{stem}.bin", folder="out"):
    files = list(dict.fromkeys(line["file"] for line in project.manifest()))
    for number, (file, own) in enumerate(zip(files, np.split(rows, len(files)), strict=True)):
        stem = file.removeprefix("bin/").removesuffix(".bin")
        path = name.format(stem=stem, prefix=stem.partition(".")[0], number=number)
        write(project.folder / folder / path, own)


@pytest.fixture
def score(target, capsys):
    def run(*words, outputs="out"):
        words = [target.out, target.folder / outputs, "--json", *words]
        status, shown = main(["score", *map(str, words)]), capsys.readouterr()
        return shown.err if status else json.loads(shown.out)

    return run


@pytest.mark.parametrize(
    "name",
    [
        "{stem}.bin",
        "{stem}.npy",
        "{stem}.bin.npy",
        "2026_12_25-10_00_00/{prefix}_0.bin",
        "{prefix}_0.txt",
        "{stem}.TXT",
        "20261225_10_0_0_123456/{stem}_output_0.bin",
        "Result_{number}/logits.raw",
    ],
)
@pytest.mark.parametrize("keys", [{"naming": "stem"}, {"batch_size": 4}])
def test_each_runners_names(target, score, name, keys):
    target.target(**keys).bake()
    padding = np.full((2 * ("batch_size" in keys), 1000), np.nan, "f4")
    dump(target, np.concatenate([logits(), padding]), name)
    (target.folder / "out/summary.json").write_text("{}")
    report = score()
    assert (report["samples"], report["top1"], report["top5"]) == (10, 0.6, 0.8)
    assert not report["warnings"]


def test_one_file_of_all_and_the_text_report(target, capsys):
    write(target.folder / "all.npy", logits())
    assert main(["score", str(target.bake()), str(target.folder / "all.npy")]) == 0
    assert capsys.readouterr().out == "10 samples: top-1 60.00% (6), top-5 80.00% (8)\n"


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda out: (out / "batch-00003.bin").unlink(), "1 input with no output: batch-00003"),
        (lambda out: write(out / "batch-00010.bin", logits()[0]), "of no input: batch-00010"),
        (lambda out: write(out / "batch-00000.npy", logits()[0]), "several outputs of one"),
        (lambda out: os.truncate(out / "batch-00000.bin", 2000), "batch-00000.bin  500 values"),
        (lambda out: os.truncate(out / "batch-00004.bin", 0), "batch-00004.bin)  it has 0"),
        (lambda out: write(out / "batch-00002.bin", logits()[0] * np.nan), "holds NaN"),
    ],
)
def test_a_fault_is_an_error_and_never_a_lower_score(target, score, change, message):
    target.bake()
    dump(target, logits())
    change(target.folder / "out")
    assert message in score()


def test_outputs_that_are_all_of_another_size_or_type(target, score):
    target.bake()
    dump(target, logits().astype("f2"))
    assert "--dtype" in score() and score("--dtype", "float16")["top1"] == 0.6
    dump(target, logits(classes=2000).astype("f2"))
    assert "float16 values, by their look" in score()
    dump(target, logits(classes=8000))
    assert "--classes" in score() and score("--classes", 8000)["top5"] == 0.8


def test_outputs_of_the_wrong_size_are_refused_for_any_dataset(target, score):
    target.set(datasets={"pictures": {"kind": "folder"}}).target(batch_size=5).bake()
    right = np.eye(10, dtype="f4") + np.random.default_rng(0).random((10, 10), "f4") / 2
    dump(target, right.astype("f8"))
    assert "Set --dtype" in score() and score("--dtype", "float64")["top1"] == 1
    dump(target, np.concatenate([right, right]))
    assert "--classes" in score()
    dump(target, np.pad(right, [(0, 0), (0, 7)]))  # A model with classes that the data lacks.
    assert score()["top1"] == 1
    for number, rows in enumerate(np.split(right, 2)):
        write(target.folder / "turned" / f"batch-{number:05d}.npy", rows.T)
    assert "the shape (10, 5)" in score(outputs="turned")


def test_several_outputs_or_runs_must_be_named(target, score):
    target.bake()
    dump(target, logits(), "2026_12_25-10_00_00/{stem}_1.bin")
    dump(target, logits()[:, :7], "2026_12_25-10_00_00/{stem}_0.bin")
    assert "--output" in score() and score("--output", 1)["top1"] == 0.6
    dump(target, logits(), "2026_12_25-11_00_00/{stem}_0.bin")
    assert "several runs" in score()


def test_equal_scores_are_not_all_right(target, score):
    target.bake()
    dump(target, np.zeros((10, 1000), "f4"))
    report = score()
    assert report["top5"] == 0 and "every sample gets class 0" in report["warnings"][0]


@pytest.mark.parametrize(
    ("labels", "classes", "keys"),
    [
        (LABELS + 1, 1001, {"label_offset": 1}),
        (
            [packaged_classes().wnids.index(WNIDS[n]) for n in LABELS],
            1000,
            {"label_order": "devkit"},
        ),
    ],
)
def test_chance_level_names_its_cause(target, score, labels, classes, keys):
    target.bake()
    dump(target, logits(labels, classes))
    ((key, value),), (warning,) = keys.items(), score()["warnings"]
    assert f"`{key}: {value}`" in warning and "60.0%" in warning
    target.target(**keys).bake()
    assert score()["top1"] == 0.6


def test_against_another_run(target, score):
    target.bake()
    first, second = logits(), logits()
    second[2] *= -1
    second[4] += 0.5
    dump(target, first)
    dump(target, second, "{stem}_0.npy", "other")
    report = score("--against", target.folder / "other")
    lengths = np.linalg.norm(first, axis=1) * np.linalg.norm(second, axis=1)
    assert report["cosine"] == pytest.approx(((first * second).sum(axis=1) / lengths).mean())
    assert (report["agreement"], report["against"]["top1"]) == (0.9, 0.5)
    moved = [one["source"] for one in report["moved_most"]]
    assert moved == [target.manifest()[place]["source"] for place in (2, 4)]


def test_a_file_of_an_unknown_kind_is_not_taken_for_raw_values(target, score):
    target.bake()
    write(target.folder / "all.dat", logits())
    assert "name their type with --dtype" in score(outputs="all.dat")
    assert score("--dtype", "float32", outputs="all.dat")["top1"] == 0.6


def test_log_probabilities_may_be_minus_infinity(target, score):
    target.bake()
    dump(target, np.where(logits() > -2, logits(), -np.inf).astype("f4"))
    report = score("--against", target.folder / "out")
    assert (report["top1"], report["top5"]) == (0.6, 0.8) and report["cosine"] == pytest.approx(1)


def test_a_stacked_raw_file_with_twice_the_rows(project, capsys):
    out = project.bake()
    write(project.folder / "all.bin", np.tile(np.float32([3, 2, 1]), 20))
    assert main(["score", str(out), str(project.folder / "all.bin")]) == 1
    assert "6 values for each sample" in capsys.readouterr().err


def test_without_labels_runs_can_only_be_compared(target, score):
    flat = {"kind": "folder", "classes": "none"}
    target.set(datasets={"pictures": flat}).target(recipe=small_recipe()).bake()
    dump(target, logits())
    assert "no class labels" in score()
    assert score("--against", target.folder / "out")["agreement"] == 1


def test_a_damaged_npy_header(target, capsys):
    path = target.folder / "out.npy"
    path.write_bytes(b"\x93NUMPY\1\0\x10\0{'descr': ((((((")
    assert main(["score", str(target.bake()), str(path)]) != 0
    assert "out.npy is not an array of numbers" in capsys.readouterr().err
