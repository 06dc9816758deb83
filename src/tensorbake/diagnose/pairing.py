"""Pair a folder of images with a folder of the tensors that were made from them."""

import re
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

from tensorbake.errors import UserError
from tensorbake.samples.names import IMAGE_SUFFIXES
from tensorbake.support.wording import counted, some_of

TENSOR_SUFFIXES = (".bin", ".npy", ".raw")
# The ways in which scripts name a tensor after its image, the most reliable first.
NAMINGS: tuple[Callable[[Path], str], ...] = (
    lambda image: image.name,
    lambda image: image.stem,
    lambda image: f"{image.parent.name}_{image.stem}",
    lambda image: image.name.partition(".")[0],
)


class ImageAndTensor(NamedTuple):
    image: Path
    tensor: Path


def files_in(folder: Path, suffixes: Sequence[str]) -> list[Path]:
    files = sorted(
        path
        for path in folder.rglob("*")
        if path.suffix.lower() in suffixes
        and not any(part.startswith(".") for part in path.relative_to(folder).parts)
        and path.is_file()
    )
    if not files:
        raise UserError(f"{folder}: holds no {' or '.join(suffixes)} files")
    return files


def pairs_of(images: Path, tensors: Path, notes: list[str]) -> list[ImageAndTensor]:
    """Two files are one pair. Two folders pair by name, or failing that, in order."""
    if not (images.is_dir() or tensors.is_dir()):
        return [ImageAndTensor(images, tensors)]
    for path, other in (images, tensors), (tensors, images):
        if not path.is_dir():
            path.stat()
            raise UserError(f"{other} is a folder and {path} is not. Give two of a kind.")
    if (tensors / "manifest.jsonl").exists():  # A target's folder also has labels and masks.
        tensors = next((own for own in (tensors / "bin", tensors / "npy") if own.is_dir()), tensors)
    sources, made = files_in(images, IMAGE_SUFFIXES), files_in(tensors, TENSOR_SUFFIXES)
    pairs = max((list(_by_name(sources, made, naming)) for naming in NAMINGS), key=len)
    if not pairs:
        if len(sources) != len(made):
            raise UserError(
                f"no tensor in {tensors} is named after one image in {images}, and "
                f"{counted(len(made), 'tensor')} cannot pair in order with "
                f"{counted(len(sources), 'image')}. Give some pairs: IMAGE TENSOR IMAGE TENSOR …"
            )
        notes.append("No names agree, so the images and the tensors were paired in order.")
        return list(map(ImageAndTensor, sources, sorted(made, key=_numbers_by_value)))
    paired = {path for pair in pairs for path in pair}
    for files, noun, partner in (sources, "image", "tensor"), (made, "tensor", "image"):
        if alone := [file.name for file in files if file not in paired]:
            notes.append(
                f"Left out, with no {partner}: {counted(len(alone), noun)} ({some_of(alone, 3)})."
            )
    return pairs


def _by_name(
    images: Sequence[Path], tensors: Sequence[Path], naming: Callable[[Path], str]
) -> Iterator[ImageAndTensor]:
    """Pair by `naming`. If images share a name, the tensor's folder name must match too."""
    named: dict[tuple[str | None, str], list[Path]] = defaultdict(list)
    for image in images:
        for folder in None, image.parent.name:
            named[folder, naming(image)].append(image)
    for tensor in tensors:
        for folder in None, tensor.parent.name:
            if len(found := named.get((folder, tensor.stem), [])) == 1:
                yield ImageAndTensor(found[0], tensor)
                break


def _numbers_by_value(path: Path) -> list[tuple[int, str]]:
    """A sort key that puts `10.bin` after `9.bin`."""
    parts = re.split(r"([0-9]+)", str(path))
    return [(int(part), "") if place % 2 else (0, part) for place, part in enumerate(parts)]
