"""Drawn words, with MMOCR's text annotations."""

from pathlib import Path

from tensorbake.datasets import BaseDataset, Context, ocr, refuse_devkit_order
from tensorbake.datasets.demo._planned import planned
from tensorbake.samples import Listing
from tensorbake.support.files import write_atomically

_WORDS = "BAKERY Open exit 24h Platform STOP river 1984 Museum TAXI Fresh international A Sale"
_TEXTS = {f"imgs/word_{number:02d}.jpg": word for number, word in enumerate(_WORDS.split(), 1)}


class DemoOcrDataset(ocr.OcrDataset, frozen=True, kw_only=True):
    def splits(self, context: Context) -> list[str]:
        return []

    def list_samples(self, split: str | None, context: Context) -> Listing:
        refuse_devkit_order(self.kind, context)
        folder = Path(self.path or "")
        return Listing([planned(name, folder, extra={"text": t}) for name, t in _TEXTS.items()])


def generate(dataset: BaseDataset, folder: Path) -> None:
    from tensorbake.datasets.demo._drawing import draw_word

    for name, text in _TEXTS.items():
        write_atomically(folder / name, draw_word(text))
    lines = "".join(f"{name} {text}\n" for name, text in _TEXTS.items())
    write_atomically(folder / "label.txt", lines.encode())


DATASET = DemoOcrDataset
