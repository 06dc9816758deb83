"""Paired intervals, raw outputs beside each other, and the variations of a sweep."""

import os

import numpy as np
import pytest
from project import draw, small_recipe
from scipy import stats
from scoring import DECODE, TENSOR, score, write_outputs

from tensorbake.evaluation.comparison import paired_shares, percentile_interval
from tensorbake.evaluation.variations import variations
from tensorbake.presets import preset_names, preset_steps
from tensorbake.recipes.recipe import compile_recipe


def outcomes(both, first, second, neither):
    pairs = np.repeat([[1, 1], [1, 0], [0, 1], [0, 0]], [both, first, second, neither], 0)
    return pairs.astype(bool).T


@pytest.mark.parametrize(("losses", "gains"), [(4, 0), (6, 2), (9, 0), (30, 12), (20, 14), (0, 0)])
def test_the_interval_of_two_accuracies_agrees_with_mcnemars_exact_test(losses, gains):
    low, high = paired_shares(*outcomes(138, losses, gains, 31))
    is_noise = not losses or stats.binomtest(gains, losses + gains).pvalue > 0.05
    assert (low < 0 < high) == is_noise and low < (gains - losses) / (169 + losses + gains) < high


@pytest.mark.parametrize("samples", [30, 200])
def test_both_intervals_cover_the_true_difference(samples):
    random, covered = np.random.default_rng(0), []
    for _ in range(600):
        low, high = paired_shares(*outcomes(*random.multinomial(samples, [0.75, 0.06, 0.03, 0.16])))
        gains = random.normal(1, 3, samples)
        means = gains[random.integers(samples, size=(500, samples))].mean(1)
        least, most = percentile_interval(means, samples)
        covered.append([low <= -0.03 <= high, least <= 1 <= most])
    shares, means = np.mean(covered, 0)
    assert shares > 0.93 and 0.92 < means < 0.98


LOGITS = np.random.default_rng(0).normal(-5, 1, (10, 3)).astype("f4")


def test_each_run_has_its_own_type_scale_and_zero_point(project):
    project.bake()
    write_outputs(project, lambda n, _: np.uint8(np.round(LOGITS[n] / 0.05) + 200), suffix=".bin")
    write_outputs(project, lambda n, _: LOGITS[n], "floats", ".bin")
    keys = {"against": "floats", "dtype": "uint8", "against_dtype": "float32"}
    assert "--zero-point" in score(project, **keys)["warnings"][-1]
    report = score(project, **keys, scale=0.05, zero_point=200)
    assert report["cosine"] > 0.9999 and 0 < report["max_difference"] <= 0.0251
    assert "--against-dtype" in score(project, against="floats", dtype="uint8")
    assert "`cosine` is 0.99" in score(
        project, **keys, scale=0.05, zero_point=200, require="cosine=1"
    )


def test_outputs_of_any_shape_and_number(project):
    project.set(datasets={"pictures": {"classes": "none"}}).target(recipe=[DECODE, TENSOR]).bake()

    def outputs(index, line):
        return np.ones(line["shape"]), np.arange(index, dtype="i8")

    write_outputs(project, outputs)
    write_outputs(project, lambda n, at: (outputs(n, at)[0] + (n == 3), outputs(n, at)[1]), "other")
    report = score(project, against="other", html="page.html")
    assert (report["max_difference"], report["agreement"], report["classes"]) == (1, None, None)
    assert [one["source"] for one in report["moved_most"]] == [project.manifest()[3]["source"]]
    write_outputs(project, lambda n, at: (outputs(n, at)[0].T, outputs(n, at)[1]), "other")
    assert "ant/000.png: the two runs differ in the shape" in score(project, against="other")


@pytest.mark.parametrize(
    ("output", "keys"),
    [
        (lambda right: np.array([right]), {}),
        (lambda right: np.float32(0.2 + 0.6 * right), {}),
        (lambda right: np.float32([[3 * right - 1.5]]), {"threshold": 0}),
    ],
)
def test_a_class_number_a_sigmoid_or_a_logit(tmp_path, project, output, keys):
    for path in (project.data / "cat").iterdir():
        path.rename(project.data / "bee" / path.name)
    (project.data / "cat").rmdir()
    project.bake()
    write_outputs(project, lambda n, line: output(line["label"] ^ (n < 3)))
    report = score(project, **keys)
    assert (report["top1"], report["top5"]) == (0.7, None)
    assert report["per_class"] == {"ant": 0.25, "bee": 1}
    assert not keys or "--threshold to 0" in score(project)


def test_whole_numbers_are_not_taken_for_tiny_floats(project):
    project.bake()
    write_outputs(project, lambda _, line: np.int32(line["label"]), suffix=".bin")
    assert "whole numbers, by their look" in score(project)
    assert score(project, dtype="int32")["top1"] == 1


def test_a_label_below_0_is_no_class(project):
    rows = (
        f"{path.relative_to(project.data)},{n % 2 * 2 - 1}"
        for n, path in enumerate(project.pictures)
    )
    (table := project.data / "t.csv").write_text("\n".join(["image,label", *rows]))
    project.set(datasets={"pictures": {"kind": "table", "path": str(table)}}).bake()
    write_outputs(project, lambda *_: np.float32([0, 1]))
    assert "a label below 0 is no class" in score(project)


def test_another_order_of_the_classes_and_older_outputs_are_named(project):
    project.add_pictures(18).bake()
    write_outputs(project, lambda _, line: np.eye(3)[[2, 1, 0][line["label"]]])
    (warning,) = score(project)["warnings"]
    assert "it answers 0 as 2, 2 as 0" in warning and "100.0%" in warning
    os.utime(project.folder / "out/batch-00000.npy", (1e9, 1e9))
    assert "for 1 input, the output is older" in score(project)["warnings"][0]


def test_a_name_stays_text_in_the_report(project):
    name = '<img src=x onerror="alert(1)">{{ 7 * 7 }}'
    draw(project.data / name / f"{name}.png", 1)
    project.bake()
    write_outputs(project, lambda *_: np.float32([0, 1, 2, 3]))
    score(project, html="page.html")
    page = (project.folder / "page.html").read_text()
    assert "<img src=x" not in page and page.count("&lt;img src=x onerror=&#34;") == 4


@pytest.mark.parametrize("steps", [small_recipe(), *map(preset_steps, preset_names())])
def test_each_variation_differs_and_keeps_the_tensors_shape(steps):
    found, recipe = variations(steps, True, True), compile_recipe(steps)
    assert len({repr(one) for one in (recipe.steps, *found.values())}) == len(found) + 1 > 1
    for other in found.values():
        assert compile_recipe(other).foresee((375, 500)) == recipe.foresee((375, 500))
    assert not any(name.startswith(("size", "exif")) for name in variations(steps, False, False))


def test_a_score_says_that_samples_were_skipped(project):
    project.pictures[0].write_bytes(b"no image")
    project.bake(on_error="skip")
    write_outputs(project, lambda _, line: np.eye(3)[line["label"]])
    assert "leaves out 1 sample" in score(project)["warnings"][0]
