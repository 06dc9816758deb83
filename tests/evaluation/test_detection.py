"""Detection against pycocotools, on each kind of truth, decoder and geometry."""

import json

import numpy as np
import pytest
from PIL import Image
from project import Project, draw
from pycocotools import mask as coco_mask
from pycocotools.coco import COCO
from pycocotools.cocoeval import COCOeval
from scoring import DECODE, TENSOR, score, write_outputs

from tensorbake.evaluation.tasks.average_precision import precisions

pytestmark = pytest.mark.filterwarnings("ignore::DeprecationWarning")
CATEGORIES = {2: "ant", 5: "bee", 9: "<b>cat</b>"}
IDS = list(CATEGORIES)
LETTERBOX = [
    {"resize": {"fit": {"height": 96, "width": 96}, "filter": "opencv-linear", "rounding": "ceil"}},
    {"pad": {"height": 96, "width": 96, "align": "center"}},
]
DOUBLED = [
    {"resize": {"scale": 2, "filter": "pillow-nearest", "rounding": "floor"}},
    {"pad": {"height": 160, "width": 160, "align": "center"}},
    {"flip": {"axis": "horizontal"}},
]


class Scenes(Project):
    """Random objects, and detections near them: some twice, some of another class, some tied."""

    def __init__(self, folder, seed=0, count=12, crowds=True):
        super().__init__(folder)
        random = np.random.default_rng(seed)
        self.images, self.objects, self.found = [], [], {}
        for id_ in random.permutation(count).tolist():
            height, width = random.integers(48, 80, 2).tolist()
            name = f"{count - id_:02d}.jpg"
            draw(self.data / "images" / name, id_, (height, width))
            self.images.append({"id": id_, "file_name": name, "height": height, "width": width})
            rows = []
            for _ in range(random.integers(0, 6)):
                x, y, w, h = (
                    *random.integers(0, 24, 2).tolist(),
                    *random.integers(8, 24, 2).tolist(),
                )
                label, is_crowd = int(random.integers(3)), int(crowds and random.random() < 0.15)
                self.objects.append(
                    {"id": len(self.objects) + 1, "image_id": id_, "category_id": IDS[label]}
                    | {"bbox": [x, y, w, h], "area": w * h, "iscrowd": is_crowd}
                    | {"segmentation": [[x, y, x + w, y, x + w, y + h, x, y + h]]}
                )
                for _ in range(random.integers(0, 3)):
                    corners = np.array([x, y, x + w, y + h]) + random.normal(0, 1, 4)
                    guess = label if random.random() < 0.8 else random.integers(3)
                    rows.append([*corners.clip(0, 47), random.integers(1, 9) / 10, guess])
            self.found[name] = np.reshape(rows, (-1, 6))
        categories = [{"id": id_, "name": name} for id_, name in reversed(CATEGORIES.items())]
        self.truth = {"images": self.images, "annotations": self.objects, "categories": categories}
        (self.data / "truth.json").write_text(json.dumps(self.truth))
        coco = {"path": str(self.data / "images"), "annotations": str(self.data / "truth.json")}
        self.set(datasets={"pictures": {"kind": "coco", **coco}})

    def build(self, steps=LETTERBOX):
        self.target(recipe=[DECODE, *steps, TENSOR]).bake()
        return self

    def rows(self, index, line):
        """An image's detections in its tensor's pixels."""
        rows = self.found[line["source"].rpartition("/")[2]].copy()
        for columns, axis in (([0, 2], "x"), ([1, 3], "y")):
            rows[:, columns] = np.sort(
                rows[:, columns] * line["scale"][axis] + line["offset"][axis]
            )
        return rows

    def reference(self, kind="bbox", images=None):
        truth, results = COCO(), []
        truth.dataset = json.loads(json.dumps(self.truth | {"info": {}}))
        truth.createIndex()
        for image in self.images:
            for x1, y1, x2, y2, confidence, label in self.found[image["file_name"]].tolist():
                shape = {"bbox": [x1, y1, x2 - x1, y2 - y1]}
                if kind == "segm":
                    mask = rectangle([x1, y1, x2, y2], (image["height"], image["width"]))
                    shape = {"segmentation": coco_mask.encode(np.asfortranarray(mask, np.uint8))}
                named = {"image_id": image["id"], "category_id": IDS[int(label)]}
                results.append(named | shape | {"score": confidence})
        evaluation = COCOeval(truth, truth.loadRes(results), kind)
        evaluation.params.imgIds = images or evaluation.params.imgIds
        evaluation.evaluate()
        evaluation.accumulate()
        evaluation.summarize()
        return evaluation

    def check(self, report, kind="bbox"):
        assert isinstance(report, dict), report
        expected = self.reference().stats[:3]
        assert 0.05 < expected[0] < 0.9
        assert [report[key] for key in ("map", "map50", "map75")] == pytest.approx(expected)
        if kind == "segm":
            assert report["mask_map"] == pytest.approx(self.reference("segm").stats[0])


def rectangle(corners, size):
    x1, y1, x2, y2 = np.rint(corners).astype(int)
    mask = np.zeros(size, bool)
    mask[y1:y2, x1:x2] = True
    return mask


def masks_of(scenes, line):
    """Over the tensor of DOUBLED."""
    padding, stack = line["padding"], []
    for row in scenes.found[line["source"].rpartition("/")[2]]:
        mask = rectangle(row[:4], line["ori_shape"][:2]).repeat(2, 0).repeat(2, 1)[:, ::-1]
        margins = (padding["top"], padding["bottom"]), (padding["left"], padding["right"])
        stack.append(np.pad(mask, margins))
    return np.reshape(stack, (-1, 160, 160)).astype(bool)


@pytest.fixture
def scenes(tmp_path):
    return Scenes(tmp_path)


@pytest.mark.parametrize(("seed", "steps"), list(enumerate([LETTERBOX, DOUBLED, [], LETTERBOX])))
def test_boxes_equal_pycocotools(tmp_path, seed, steps):
    scenes = Scenes(tmp_path, seed).build(steps)
    write_outputs(scenes, scenes.rows)
    report = score(scenes, task="detection")
    scenes.check(report)
    by_class = scenes.reference().eval["precision"][..., 0, -1].mean((0, 1))
    assert report["per_class"] == pytest.approx(
        dict(zip(CATEGORIES.values(), by_class, strict=True))
    )


def test_only_the_best_100_of_a_class_count(scenes):
    name = next(one["file_name"] for one in scenes.images if len(scenes.found[one["file_name"]]))
    best = scenes.found[name][0]
    scenes.found[name] = np.array([*[[40, 40, 44, 44, 0.95, best[5]]] * 100, *scenes.found[name]])
    write_outputs(scenes.build(), scenes.rows)
    scenes.check(score(scenes, task="detection"))


def test_a_subset_is_scored_on_its_own_images(scenes):
    write_outputs(scenes.target(subset={"first": 7}).build(), scenes.rows)
    expected = scenes.reference(images=[line["image_id"] for line in scenes.manifest()]).stats[0]
    assert score(scenes, task="detection")["map"] == pytest.approx(expected)


@pytest.mark.parametrize("dtype", [bool, "f4"])
def test_masks_equal_pycocotools(scenes, dtype):
    def outputs(index, line):
        rows = scenes.rows(index, line)
        return rows[None, :, :5], rows[None, :, 5].astype(int), masks_of(scenes, line).astype(dtype)

    write_outputs(scenes.build(DOUBLED), outputs)
    report = score(scenes, task="detection", decoder="boxes-labels", html="report.html")
    scenes.check(report, "segm")
    page = (scenes.folder / "report.html").read_text()
    assert "&lt;b&gt;cat" in page and "<b>cat" not in page and 'class="box"' in page


def test_raw_files_with_padding_rows_and_a_type_for_each_output(scenes):
    def outputs(index, line):
        rows = np.concatenate([scenes.rows(index, line), [[1, 1, 9, 9, 1, -1], [0] * 6]])
        return rows[:, :5].astype("f8"), rows[:, 5].astype("i8")

    write_outputs(scenes.build(), outputs, suffix=".bin")
    keys = {"task": "detection", "decoder": "boxes-labels"}
    assert "--dtype" in score(scenes, **keys, dtype="{0: float64}")
    scenes.check(score(scenes, **keys, dtype="{0: float64, 1: int64}"))


def test_class_ids(scenes):
    def with_classes(numbers):
        def outputs(index, line):
            rows = scenes.rows(index, line)
            return np.column_stack([rows[:, :5], np.take(numbers, rows[:, 5].astype(int))])

        write_outputs(scenes, outputs)

    scenes.build()
    with_classes(IDS)
    assert "--class-ids" in score(scenes, task="detection")
    scenes.check(score(scenes, task="detection", class_ids="category"))
    with_classes([3, 1, 2])
    scenes.check(score(scenes, task="detection", class_ids="[null, bee, 9, ant]"))
    assert "Did you mean `bee`" in score(scenes, task="detection", class_ids="[bees]")


def centres(rows):
    return np.column_stack([(rows[:, :2] + rows[:, 2:4]) / 2, rows[:, 2:4] - rows[:, :2]])


def untie(scenes):
    random = np.random.default_rng(0)
    for rows in scenes.found.values():
        rows[:, 4] += random.random(len(rows)) / 20


@pytest.mark.parametrize("suffix", [".npy", ".bin"])
def test_detr(scenes, suffix):
    def outputs(index, line):
        rows = scenes.found[line["source"]]
        shares = np.full((len(rows), 4), 1e-12)
        shares[range(len(rows)), rows[:, 5].astype(int)], shares[:, 3] = rows[:, 4], 1 - rows[:, 4]
        boxes = centres(rows) / (line["ori_shape"][1::-1] * 2)
        return np.float32(np.log(shares) + 3)[None], np.float32(boxes)[None]

    untie(scenes)
    write_outputs(scenes.build(), outputs, suffix=suffix)
    scenes.check(score(scenes, task="detection", decoder="detr"))


@pytest.mark.parametrize("suffix", [".npy", ".bin"])
@pytest.mark.parametrize(("decoder", "limit"), [("yolov5", 0.6), ("yolov8", 0.7)])
def test_yolo_suppresses_within_each_class(scenes, decoder, limit, suffix):
    def outputs(index, line):
        rows = scenes.rows(index, line)
        table = np.zeros((20, 8))
        table[: len(rows), :4], table[:, 4] = centres(rows), 0.96
        table[range(len(rows)), 5 + rows[:, 5].astype(int)] = rows[:, 4]
        return np.float32(table if decoder == "yolov5" else np.delete(table, 4, 1).T)[None]

    untie(scenes)
    write_outputs(scenes.build(), outputs, suffix=suffix)
    before = sum(map(len, scenes.found.values()))
    for name, rows in scenes.found.items():
        kept = []
        for row in sorted(rows, key=lambda row: -row[4]):
            rivals = [[*one[:2], *one[2:4] - one[:2]] for one in kept if one[5] == row[5]]
            box = [[*row[:2], *row[2:4] - row[:2]]]
            if not rivals or coco_mask.iou(box, rivals, [0] * len(rivals)).max() <= limit:
                kept.append(row)
        scenes.found[name] = np.reshape(kept, (-1, 6))
    assert sum(map(len, scenes.found.values())) < before
    scenes.check(score(scenes, task="detection", decoder=decoder))


def test_postprocess_takes_the_decoders_place(scenes):
    code = (
        "def decode(outputs, sample):\n    return outputs['1'][:, ::-1] * sample['valid_ratio']\n"
    )
    (scenes.folder / "post.py").write_text(code)
    scenes.build()
    write_outputs(
        scenes, lambda n, at: (np.ones(1), scenes.rows(n, at)[:, ::-1] / at["valid_ratio"])
    )
    keys = {"task": "detection", "postprocess": "{function: 'post.py:decode', with_sample: true}"}
    assert "are not x1, y1" in score(scenes, task="detection", output=1)
    (scenes.folder / "post.py").write_text(
        code.replace("return ", "return (").rstrip() + ").round(9)"
    )
    scenes.check(score(scenes, **keys))


def test_an_object_in_two_tiles_counts_once(tmp_path):
    scenes = Scenes(tmp_path, crowds=False)
    for image in scenes.images:
        own = [one for one in scenes.objects if one["image_id"] == image["id"]][:1]
        rows = [[x, y, x + w, y + h, 0.9, 0] for x, y, w, h in (one["bbox"] for one in own)]
        scenes.found[image["file_name"]] = np.reshape(rows, (-1, 6)).astype(float)
    write_outputs(scenes.build([{"tiles": {"height": 48, "width": 48, "stride": 16}}]), scenes.rows)
    report = score(scenes, task="detection", html="report.html")
    assert report["samples"] == 12 < len(scenes.manifest())
    assert report["map"] == pytest.approx(scenes.reference().stats[0])


def test_yolo_truth_with_polygons(tmp_path):
    scenes = Scenes(tmp_path, crowds=False)
    untie(scenes)
    (scenes.data / "labels").mkdir()
    for image in scenes.images:
        lines = []
        for one in (one for one in scenes.objects if one["image_id"] == image["id"]):
            shares = np.divide(one["segmentation"][0], [image["width"], image["height"]] * 4)
            lines.append(" ".join(map(str, [IDS.index(one["category_id"]), *shares])))
        if lines:
            (scenes.data / "labels" / image["file_name"]).with_suffix(".txt").write_text(
                "\n".join(lines)
            )
    (scenes.data / "data.yaml").write_text("val: images\nnames: [ant, bee, cat]\n")
    scenes.config["datasets"]["pictures"] = {"kind": "yolo", "path": str(scenes.data / "data.yaml")}
    write_outputs(scenes.build(DOUBLED), lambda n, at: (scenes.rows(n, at), masks_of(scenes, at)))
    scenes.check(report := score(scenes, task="detection"), "segm")
    assert list(report["per_class"]) == ["ant", "bee", "cat"]


def as_voc(scenes):
    (scenes.data / "images").rename(scenes.data / "JPEGImages")
    for folder in ("Annotations", "ImageSets/Main", "SegmentationObject"):
        (scenes.data / folder).mkdir(parents=True)
    for image in scenes.images:
        stem, size = image["file_name"][:-4], (image["height"], image["width"])
        text = "<size><height>{}</height><width>{}</width></size>".format(*size)
        own = [one for one in scenes.objects if one["image_id"] == image["id"]]
        numbers = np.zeros(size, np.uint8)
        for number, one in enumerate(own, 1):
            x, y, w, h = one["bbox"]
            box = (
                f"<xmin>{x + 1}</xmin><ymin>{y + 1}</ymin><xmax>{x + w}</xmax><ymax>{y + h}</ymax>"
            )
            part = "<part><name>head</name><bndbox><xmin>1</xmin></bndbox></part>"
            text += f"<object><name>c{one['category_id']}</name>{part}<bndbox>{box}</bndbox>"
            text += f"<difficult>{int(one['area'] < 0)}</difficult></object>"
            numbers[y : y + h, x : x + w] = number
        for number, one in enumerate(own, 1):
            runs = coco_mask.encode(np.asfortranarray(numbers == number, np.uint8))
            one["segmentation"] = runs | {"counts": runs["counts"].decode()}
        (scenes.data / f"Annotations/{stem}.xml").write_text(f"<annotation>{text}</annotation>")
        Image.fromarray(numbers).save(scenes.data / f"SegmentationObject/{stem}.png")
    stems = "".join(f"{image['file_name'][:-4]}\n" for image in scenes.images)
    (scenes.data / "ImageSets/Main/val.txt").write_text(stems)
    scenes.config["datasets"]["pictures"] = {"kind": "voc", "path": str(scenes.data)}


def test_voc_truth_with_difficult_objects_and_masks(tmp_path):
    scenes = Scenes(tmp_path, crowds=False)
    untie(scenes)
    for one in scenes.objects[::5]:
        one["area"] = -1  # pycocotools then ignores it, as VOC does a difficult one.
    as_voc(scenes)
    write_outputs(scenes.build(DOUBLED), lambda n, at: (scenes.rows(n, at), masks_of(scenes, at)))
    scenes.check(score(scenes, task="detection"), "segm")
    (scenes.data / "Annotations/03.xml").write_text("<annotation>")
    assert "03.xml is not a VOC annotation" in score(scenes, task="detection")


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda rows: np.ones((3, 5)), "the shape (3, 5), not rows of 6 values"),
        (lambda rows: np.full((1, 6), np.nan), "holds NaN"),
        (lambda rows: np.tile([30, 30, 5, 5, 1, 0], (9, 1)), "not corners"),
    ],
)
def test_a_bad_output_names_its_sample(scenes, change, message):
    scenes.build()
    write_outputs(scenes, lambda n, at: (change if n == 4 else np.array)(scenes.rows(n, at)))
    error = score(scenes, task="detection")
    assert message in error and "1 of 12 samples" in error and "05.jpg (batch-00004.npy)" in error


def test_annotations_of_another_size_are_refused(scenes):
    write_outputs(scenes.build(), scenes.rows)
    scenes.images[0]["width"] *= 2
    (scenes.data / "truth.json").write_text(json.dumps(scenes.truth))
    assert "its annotations say" in score(scenes, task="detection")


def test_a_weight_counts_as_so_many_copies():

    random = np.random.default_rng(0)
    hits = random.random(40) < 0.5
    bits = np.where(hits, 1, np.where(random.random(40) < 0.2, 1 << 10, 0))
    weights = random.integers(0, 4, 40)
    objects = np.array([weights[hits].sum() + 3.0])
    (once,) = precisions(bits.repeat(weights), np.ones((1, weights.sum())), objects)
    assert precisions(bits, weights[None].astype(float), objects)[0] == pytest.approx(once)
    assert once[0] > 0 == once[1]
