"""The three ILSVRC2012 archives, with drawn shapes for six of the classes."""

import io
from pathlib import Path

from tensorbake.datasets import BaseDataset, Context, imagenet
from tensorbake.datasets.demo._planned import planned
from tensorbake.datasets.imagenet import devkit
from tensorbake.datasets.splits import choose_split
from tensorbake.samples import Listing
from tensorbake.support.files import write_atomically

_SUBJECTS = {
    "n01440764": "red circle",
    "n02119789": "orange triangle",
    "n02504458": "yellow star",
    "n03028079": "blue diamond",
    "n04285008": "purple hexagon",
    "n07753592": "white pentagon",
}
_TRAINING = {wnid: [f"{wnid}_{number}.JPEG" for number in range(1, 5)] for wnid in _SUBJECTS}
# As in the real archive, the order of names is not the order of classes.
_VALIDATION = {
    f"{devkit.validation_stem(number)}.JPEG": list(_SUBJECTS)[number * 5 % len(_SUBJECTS)]
    for number in range(1, 25)
}


class DemoImageNetDataset(imagenet.ImageNetDataset, frozen=True, kw_only=True):
    def splits(self, context: Context) -> list[str]:
        return ["train", "val"]

    def list_samples(self, split: str | None, context: Context) -> Listing:
        folder = Path(self.path or "")
        split = choose_split(split, self.splits(context), folder)
        wnids = _VALIDATION
        if split == "train":
            wnids = {f"{wnid}/{name}": wnid for wnid, names in _TRAINING.items() for name in names}
        archive = folder / f"ILSVRC2012_img_{split}.tar"
        listing = Listing([planned(name, archive, group=wnid) for name, wnid in wnids.items()])
        imagenet.assign_labels(listing, _classes(), context, folder)
        return listing


def generate(dataset: BaseDataset, folder: Path) -> None:
    from tensorbake.datasets.demo._archives import gzipped_tar_of, tar_of
    from tensorbake.datasets.demo._drawing import draw_scene

    def tar_of_pictures(wnids: dict[str, str]) -> bytes:
        return tar_of({name: draw_scene(_SUBJECTS[w], name).jpeg for name, w in wnids.items()})

    class_tars = {
        f"{wnid}.tar": tar_of_pictures(dict.fromkeys(names, wnid))
        for wnid, names in _TRAINING.items()
    }
    classes = _classes()
    truth = "".join(f"{classes.wnids.index(wnid) + 1}\n" for wnid in _VALIDATION.values())
    files = {
        f"{devkit.NAME}/data/{devkit.META}": _meta_mat(classes),
        f"{devkit.NAME}/data/{devkit.GROUND_TRUTH}": truth.encode(),
    }
    write_atomically(folder / "ILSVRC2012_img_train.tar", tar_of(class_tars))
    write_atomically(folder / "ILSVRC2012_img_val.tar", tar_of_pictures(_VALIDATION))
    write_atomically(folder / f"{devkit.NAME}.tar.gz", gzipped_tar_of(files))


def _classes() -> devkit.Classes:
    wnids = devkit.packaged_classes().wnids
    return devkit.Classes(wnids, [_SUBJECTS.get(wnid, wnid) for wnid in wnids])


def _meta_mat(classes: devkit.Classes) -> bytes:
    import numpy as np
    from scipy.io import savemat

    columns = ("ILSVRC2012_ID", "WNID", "words", "num_children")
    named = zip(classes.wnids, classes.words, strict=True)
    rows = [(id_, wnid, words, 0) for id_, (wnid, words) in enumerate(named, 1)]
    synsets = np.array(rows, [(column, object) for column in columns]).reshape(-1, 1)
    buffer = io.BytesIO()
    savemat(buffer, {"synsets": synsets})
    # The first 116 bytes are free text, in which scipy records the time.
    return b"MATLAB 5.0 MAT-file".ljust(116) + buffer.getvalue()[116:]


DATASET = DemoImageNetDataset
