"""`val2017.zip` and its annotations, with one drawn shape in each picture."""

from pathlib import Path

import msgspec

from tensorbake.datasets import BaseDataset, Context, coco, refuse_devkit_order
from tensorbake.datasets.demo._planned import planned
from tensorbake.datasets.splits import choose_split
from tensorbake.samples import Listing
from tensorbake.support.files import write_atomically

_SUBJECTS = ("red star", "blue circle", "yellow triangle", "white hexagon")
_NAMES = {id_: f"{id_:012d}.jpg" for id_ in range(139, 12_000, 1_009)}


class DemoCocoDataset(coco.CocoDataset, frozen=True, kw_only=True):
    def splits(self, context: Context) -> list[str]:
        return ["val"]

    def list_samples(self, split: str | None, context: Context) -> Listing:
        refuse_devkit_order(self.kind, context)
        folder = Path(self.path or "")
        choose_split(split, self.splits(context), folder)
        archive = folder / "val2017.zip"
        return Listing(
            [planned(f"val2017/{n}", archive, extra={"image_id": id_}) for id_, n in _NAMES.items()]
        )


def generate(dataset: BaseDataset, folder: Path) -> None:
    from tensorbake.datasets.demo._archives import zip_of
    from tensorbake.datasets.demo._drawing import draw_scene

    members, images, boxes = {}, [], []
    for number, (id_, name) in enumerate(_NAMES.items()):
        category = number % len(_SUBJECTS)
        scene = draw_scene(_SUBJECTS[category], name)
        members[f"val2017/{name}"] = scene.jpeg
        images.append({"id": id_, "file_name": name, "width": scene.width, "height": scene.height})
        box = {"bbox": scene.box, "area": scene.box[2] * scene.box[3], "iscrowd": 0}
        boxes.append({"id": number + 1, "image_id": id_, "category_id": category + 1, **box})
    categories = [{"id": id_, "name": name} for id_, name in enumerate(_SUBJECTS, 1)]
    document = {"images": images, "annotations": boxes, "categories": categories}
    write_atomically(folder / "val2017.zip", zip_of(members))
    write_atomically(folder / "annotations/instances_val2017.json", msgspec.json.encode(document))


DATASET = DemoCocoDataset
