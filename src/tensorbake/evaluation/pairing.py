"""Pair a runner's output files with a target's input files, by their names.

| Runner | The output of `NAME.bin` |
| --- | --- |
| A plain dump | `NAME.bin`, `.npy`, `.npz`, `.raw` or `.txt` |
| ais_bench, Ascend's benchmark | `NAME_0.bin`, with NAME cut at its first dot |
| msame | `NAME_output_0.bin` |
| QNN, SNPE | `Result_N/TENSOR.raw`, for line N of the input list |
"""

import os
import re
from collections import defaultdict
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import NamedTuple

from tensorbake.errors import UserError
from tensorbake.support.wording import counted, some_of

SUFFIXES = (".bin", ".npy", ".npz", ".raw", ".txt")
# Each pattern captures the input's name, and which of the model's outputs the file holds.
PATTERNS = [
    re.compile(text, re.DOTALL) for text in (r"(.*)()", r"(.*)_output_(\d+)", r"(.*)_(\d+)")
]
QNN = re.compile(r"(Result_\d+)/(.*)", re.DOTALL)
NAMES: list[Callable[[str], str]] = [
    lambda file: os.path.splitext(file)[0],
    lambda file: file,
    lambda file: os.path.splitext(os.path.basename(file))[0],
    lambda file: os.path.basename(file).partition(".")[0],
]


class OutputPaths(NamedTuple):
    folder: Path
    paths: list[dict[str, Path]]  # for each input, by output name; empty if any is missing
    missing: list[str]
    extra: list[str]

    def refuse_mismatch(self) -> None:
        problems = [
            f"{counted(len(names), noun)} {cause}: {some_of(names)}"
            for names, noun, cause in (
                (self.missing, "input", "with no output"),
                (self.extra, "output", "of no input"),
            )
            if names
        ]
        if problems:
            raise UserError("\n  ".join([f"{self.folder} does not match the target", *problems]))


def pair_outputs(inputs: list[str], folder: Path, wanted: Sequence[str] = ()) -> OutputPaths:
    """Find the output files of each input.

    `inputs` are names within the tensors' folder. `wanted` selects some of the model's outputs.
    """
    folder, files = _output_files(folder)
    results = [f"Result_{number}" for number in range(len(inputs))]
    readings = [(QNN, results)]
    readings += [(pattern, list(map(name, inputs))) for pattern in PATTERNS for name in NAMES]
    matches = {pattern: _matches(pattern, files) for pattern in (QNN, *PATTERNS)}
    pattern, names = max(readings, key=lambda one: len(matches[one[0]].keys() & one[1]))
    found = matches[pattern]
    if not found.keys() & names:
        raise UserError(
            f"no file in {folder} is named after an input of the target, such as {inputs[0]}. "
            f"It holds {some_of(files, 3)}."
        )
    if len(set(names)) < len(names):
        raise UserError(
            f"the names in {folder} do not tell all inputs apart, so the runner wrote some outputs "
            "over others. Build the target with `naming: batch`."
        )
    present = {kind for name in names for kind in found.get(name, ())}
    kinds = [kind for kind in wanted if kind in present] or sorted(present, key=_in_order)
    titles = {kind: kind if wanted or len(kinds) > 1 else "" for kind in kinds}
    paths, twice = [], []
    for name in names:
        own = found.get(name, {})
        is_whole = all(kind in own for kind in kinds)
        paths.append({titles[kind]: folder / own[kind][0] for kind in kinds} if is_whole else {})
        twice += [file for kind in kinds if len(own.get(kind, ())) > 1 for file in own[kind]]
    if twice:
        raise UserError(f"{folder} holds several outputs of one input: {some_of(twice)}")
    known = {file for name in names for own in found.get(name, {}).values() for file in own}
    return OutputPaths(
        folder,
        paths,
        [name for name, own in zip(inputs, paths, strict=True) if not own],
        [file for file in files if file not in known and not file.lower().endswith(".npz")],
    )


def _in_order(kind: str) -> tuple[int, str]:
    return (len(kind) if kind.isdecimal() else 0), kind


def _output_files(folder: Path) -> tuple[Path, list[str]]:
    """The run's folder and its output files.

    ais_bench and msame write each run into a new subfolder, which is named after the time.
    """
    files = []
    for parent, folders, names in os.walk(folder):
        folders[:] = [name for name in folders if name[0] != "."]
        start = "" if Path(parent) == folder else f"{Path(parent).relative_to(folder)}/"
        files += [start + n for n in names if n[0] != "." and n.lower().endswith(SUFFIXES)]
    if not files:
        raise UserError(f"{folder} holds no outputs ({' '.join(SUFFIXES)})")
    tops = {file.partition("/")[0] if "/" in file else "" for file in files}
    if all(re.fullmatch(r"\d{4}[\d_-]{6,}|dumpOutput\w*", top) for top in tops):
        if len(tops) > 1:
            raise UserError(f"{folder} holds several runs: {some_of(tops)}. Name one of them.")
        return _output_files(folder / tops.pop())
    return folder, files


def _matches(pattern: re.Pattern[str], files: list[str]) -> dict[str, dict[str, list[str]]]:
    found: dict[str, dict[str, list[str]]] = defaultdict(dict)
    for file in files:
        if match := pattern.fullmatch(os.path.splitext(file)[0]):
            found[match[1]].setdefault(match[2], []).append(file)
    return dict(found)
