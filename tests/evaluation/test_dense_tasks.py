"""Segmentation against scikit-learn, and restoration against scikit-image and plain numpy."""

import numpy as np
import pytest
from PIL import Image
from project import Project, draw
from scipy.ndimage import gaussian_filter
from scoring import DECODE, TENSOR, score, write_outputs
from skimage.metrics import peak_signal_noise_ratio
from sklearn.metrics import accuracy_score, jaccard_score

import tensorbake

SIZES = [(32, 48), (48, 40), (40, 40), (36, 64)]
CLASSES = 5  # The last never occurs.
INDICES = {"decode": {"library": "pillow", "exif": "ignore", "color": "index"}}
LABELS = {"tensor": {"layout": "hw", "dtype": "uint8"}}
PAD = {"pad": {"height": 64, "width": 64, "align": "center"}}
FLIP = {"flip": {"axis": "horizontal"}}
TILES = {"tiles": {"height": 24, "width": 24, "stride": 16}}
HALF = {"resize": {"scale": 0.5, "filter": "pillow-nearest", "rounding": "floor"}}


class Streets(Project):
    def __init__(self, folder):
        super().__init__(folder)
        self.random, self.masks = np.random.default_rng(0), []
        (self.data / "masks").mkdir(parents=True)
        for number, size in enumerate(SIZES):
            draw(self.data / f"images/{number}.png", number, size)
            mask = self.random.choice([0, 1, 2, 3, 255], np.divide(size, 4).astype(int))
            self.masks.append(mask.repeat(4, 0).repeat(4, 1).astype(np.uint8))
            Image.fromarray(self.masks[-1]).save(self.data / f"masks/{number}.png")
        partners = {"mask": {"replace": {"images/": "masks/"}}}
        keys = {"include": "images/*", "classes": "none", "partners": partners}
        self.set(datasets={"pictures": keys})

    def build(self, steps, mask_steps):
        mask = {"source": "mask", "recipe": [INDICES, *mask_steps, LABELS]}
        self.target(recipe=[DECODE, *steps, TENSOR], tensors={"mask": mask}).bake()
        return self

    def logits(self, mask):
        found = self.random.normal(size=(CLASSES, *mask.shape)).astype("f4")
        found[-1] -= 100
        return found + 1.5 * (np.arange(CLASSES)[:, None, None] == mask).astype("f4")

    def check(self, predictions, **keys):
        report = score(self, task="segmentation", truth="mask", html="report.html", **keys)
        assert isinstance(report, dict), report
        truth, found = (np.concatenate(own, axis=None) for own in (self.masks, predictions))
        truth, found = truth[truth != 255], found[truth != 255]
        assert report["miou"] == pytest.approx(jaccard_score(truth, found, average="macro"))
        assert report["pixel_accuracy"] == pytest.approx(accuracy_score(truth, found))
        each = jaccard_score(truth, found, average=None)
        assert list(report["per_class"].values()) == pytest.approx(each)
        assert report["samples"] == len(SIZES) and 0.2 < report["miou"] < 0.95
        return report


@pytest.fixture
def streets(tmp_path):
    return Streets(tmp_path)


def padded(planes, line):
    padding = line["padding"]
    margins = (padding["top"], padding["bottom"]), (padding["left"], padding["right"])
    return np.pad(planes, [(0, 0), *margins])


def enlarged(planes, size):
    """Pillow's bilinear filter enlarges as torch's does without `align_corners`."""
    return np.stack([Image.fromarray(one).resize(size[::-1], Image.BILINEAR) for one in planes])


@pytest.mark.parametrize("mask_steps", [[], [PAD], [PAD, FLIP]], ids=["whole", "padded", "alike"])
@pytest.mark.parametrize(
    ("form", "suffix", "keys"),
    [
        (lambda planes: planes[None], ".npy", {}),
        (lambda planes: planes.transpose(1, 2, 0), ".npy", {}),
        (lambda planes: planes, ".bin", {}),
        (lambda planes: planes.argmax(0)[None], ".npy", {}),
        (lambda planes: planes.argmax(0).astype("u1"), ".bin", {"dtype": "uint8"}),
    ],
)
def test_scores_or_labels_over_a_padded_mirrored_tensor(streets, mask_steps, form, suffix, keys):
    logits = list(map(streets.logits, streets.masks))
    streets.build([PAD, FLIP], mask_steps)
    write_outputs(streets, lambda n, at: form(padded(logits[n][..., ::-1], at)), suffix=suffix)
    streets.check([one.argmax(0) for one in logits], **keys)


@pytest.mark.parametrize("steps", [[], [HALF]], ids=["a stride", "a smaller input"])
def test_scores_are_enlarged_before_the_argmax(streets, steps):
    logits = [streets.logits(mask[::2, ::2]) for mask in streets.masks]
    write_outputs(streets.build(steps, []), lambda n, _: logits[n])
    streets.check([enlarged(*pair).argmax(0) for pair in zip(logits, SIZES, strict=True)])


@pytest.mark.parametrize("mask_steps", [[], [TILES]], ids=["whole", "tiled"])
def test_overlapping_tiles_are_averaged(streets, mask_steps):
    sums = [np.zeros((CLASSES, *size)) for size in SIZES]

    def tile(index, line):
        number = int(line["source"][-5])
        place = np.s_[..., line["top"] : line["bottom"], line["left"] : line["right"]]
        logits = streets.logits(streets.masks[number][place])
        sums[number][place] += logits
        return logits

    write_outputs(streets.build([TILES], mask_steps), tile)
    streets.check([one.argmax(0) for one in sums])


def test_a_crop_scores_only_its_part_and_says_so(streets):
    streets.build([{"crop": {"height": 24, "width": 24, "top": 4, "left": 8}}], [])
    streets.masks = [mask[4:28, 8:32] for mask in streets.masks]
    logits = list(map(streets.logits, streets.masks))
    write_outputs(streets, lambda n, _: logits[n])
    assert "crops" in streets.check([one.argmax(0) for one in logits])["warnings"][0]


def test_one_plane_needs_its_threshold(streets):
    streets.build([], [{"remap": {"values": {2: 0, 3: 1}}}])
    streets.masks = [np.where(mask == 255, 255, mask % 2) for mask in streets.masks]
    logits = [streets.logits(mask)[1:2] - 0.7 for mask in streets.masks]
    write_outputs(streets, lambda n, _: logits[n])
    assert "--threshold" in score(streets, task="segmentation", truth="mask")
    streets.check([one[0] > 0 for one in logits], threshold=0)


def test_mistakes_of_segmentation(streets):
    write_outputs(streets.build([], []), lambda n, _: np.zeros((3, *SIZES[n]), "f4"))
    keys = {"task": "segmentation", "truth": "mask"}
    assert "has the label 3, and the model has 3 classes" in score(streets, **keys)
    assert "Did you mean `mask`" in score(streets, **keys | {"truth": "masks"})
    write_outputs(streets, lambda n, _: np.zeros((5, 7, 30) if n == 1 else (5, *SIZES[n]), "f4"))
    assert "images/1.png (batch-00001.npy)  it has the shape (5, 7, 30)" in score(streets, **keys)


def test_two_runs_agree_by_pixel(streets):
    logits = list(map(streets.logits, streets.masks))
    others = [one + streets.random.normal(size=one.shape) for one in logits]
    write_outputs(streets.build([], []), lambda n, _: logits[n])
    write_outputs(streets, lambda n, _: others[n], "other")
    report = streets.check([one.argmax(0) for one in logits], against="other")
    same = [np.mean(a.argmax(0) == b.argmax(0)) for a, b in zip(logits, others, strict=True)]
    assert report["agreement"] == pytest.approx(np.mean(same))
    assert report["difference"] == pytest.approx(report["miou"] - report["against"]["miou"])
    assert 0 < report["interval"][0] < report["difference"] < report["interval"][1]


def wang_ssim(a, b):
    """As its paper defines it, over the windows that lie inside the picture."""

    def mean(values):
        return gaussian_filter(values, (1.5, 1.5, 0), radius=(5, 5, 0))[5:-5, 5:-5]

    c1, c2, (x, y) = 2.55**2, 7.65**2, (mean(a), mean(b))
    spreads, covariance = mean(a * a + b * b) - x * x - y * y, mean(a * b) - x * y
    return np.mean((2 * x * y + c1) * (2 * covariance + c2) / (x * x + y * y + c1) / (spreads + c2))


@pytest.mark.parametrize(
    ("steps", "color", "layout", "suffix", "keys"),
    [
        ([HALF], "rgb", "chw", ".npy", {}),
        ([HALF], "bgr", "hwc", ".bin", {"channel": "y", "border": 4}),
        ([HALF, PAD], "rgb", "chw", ".bin", {"white": 255}),
        ([HALF, {"tiles": {"height": 12, "width": 12, "stride": 8}}], "rgb", "chw", ".npy", {}),
    ],
)
def test_restoration(streets, steps, color, layout, suffix, keys):
    recipe = [{"decode": DECODE["decode"] | {"color": color}}, *steps]
    recipe.append({"tensor": {"layout": layout, "dtype": "float32"}})
    normalise = {"normalize": {"like": "torchvision", "mean": 0.5, "std": 0.5}}
    streets.target(recipe=recipe, tensors={"hr": {"recipe": [DECODE, normalise, TENSOR]}}).bake()
    truths = [np.float64(Image.open(streets.data / f"images/{n}.png")) for n in range(len(SIZES))]
    noisy = [one + streets.random.integers(-40, 40, one.shape) + 0.3 for one in truths]

    def output(index, line):
        image = noisy[int(line["source"][-5])][..., :: -1 if color == "bgr" else 1]
        if "tile" in line:
            image = image[
                2 * line["top"] : 2 * line["bottom"], 2 * line["left"] : 2 * line["right"]
            ]
        doubled = {"padding": {edge: 2 * size for edge, size in line["padding"].items()}}
        planes = np.float32(padded(image.transpose(2, 0, 1), doubled) / 255 * keys.get("white", 1))
        return planes[None] if layout == "chw" else planes.transpose(1, 2, 0)

    def compared(image):
        image, border = np.rint(image.clip(0, 255)), keys.get("border", 0)
        if keys.get("channel"):
            image = (image @ [65.481, 128.553, 24.966] / 255 + 16)[..., None]
        return image[border : -border or None, border : -border or None]

    write_outputs(streets, output, suffix=suffix)
    report = score(streets, task="restoration", truth="hr", html="report.html", **keys)
    pairs = [(compared(a), compared(b)) for a, b in zip(truths, noisy, strict=True)]
    psnr = np.mean([peak_signal_noise_ratio(a, b, data_range=255) for a, b in pairs])
    assert report["psnr"] == pytest.approx(psnr) and not report["warnings"]
    assert report["ssim"] == pytest.approx(np.mean([wang_ssim(*pair) for pair in pairs]))


def test_a_perfect_or_misscaled_restoration_is_named(streets):
    truth = {"hr": {"recipe": [DECODE, TENSOR]}}
    built = tensorbake.open_target(streets.target(recipe=[DECODE, TENSOR], tensors=truth).bake())
    write_outputs(streets, lambda n, _: built[n][0])
    keys = {"task": "restoration", "truth": "hr"}
    assert "--white" in score(streets, **keys)["warnings"][0]
    report = score(streets, **keys, white=255)
    assert (report["psnr"], report["ssim"]) == (100, 1) and "100 dB" in report["warnings"][0]
    write_outputs(streets, lambda n, _: built[n][0][:, ::2, ::2])
    assert "it is 16 x 24 x 3, and its truth is 32 x 48 x 3" in score(streets, **keys)


@pytest.mark.parametrize("task", ["segmentation", "restoration"])
def test_a_recipe_that_is_only_a_function(streets, monkeypatch, task):
    monkeypatch.chdir(streets.folder)
    code = "import cv2\ndef load(path): return cv2.imread(path).transpose(2, 0, 1)[::-1]\n"
    (streets.folder / "own.py").write_text(code)
    truths = {
        "mask": {"source": "mask", "recipe": [INDICES, LABELS]},
        "hr": {"recipe": [DECODE, TENSOR]},
    }
    recipe = [{"python": {"function": "own.py:load", "takes": "path"}}]
    built = tensorbake.open_target(streets.target(recipe=recipe, tensors=truths).bake())
    if task == "segmentation":
        logits = list(map(streets.logits, streets.masks))
        write_outputs(streets, lambda n, _: logits[n])
        assert "your function" in streets.check([one.argmax(0) for one in logits])["warnings"][0]
    else:
        write_outputs(streets, lambda n, _: built[n][0])
        assert score(streets, task=task, truth="hr", white=255, html="page.html")["ssim"] == 1
