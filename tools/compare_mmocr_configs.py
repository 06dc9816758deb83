"""Run MMOCR configs through both routes and through MMOCR's own data loader, and compare.

Run it with the Python of envs/mmocr0.yaml or envs/mmocr1.yaml. The native route runs in the
project's own environment, with its newer libraries and no torch:

    PYTHONPATH=src ENV/bin/python tools/compare_mmocr_configs.py .venv/bin/python IMAGE...

Without `--configs` it takes every config that the installed MMOCR ships. It prints a Markdown
table, and exits with 1 if any bytes differ.
"""

import argparse
import copy
import json
import subprocess
import sys
import tempfile
from collections import defaultdict
from pathlib import Path
from typing import Any

from tensorbake.errors import BadSample, UserError
from tensorbake.mmocr import load_target, native_steps
from tensorbake.mmocr.config import read_config
from tensorbake.recipes.pipeline import Pipeline, load_pipeline
from tensorbake.support.digests import digest
from tensorbake.support.limits import Limits

FACTS = ("ori_shape", "img_shape", "scale", "offset", "padding", "valid_ratio")
Results = list[list[Any]]  # for each image: its tensor's digest, shape and metadata


def results_of(pipeline: Pipeline, images: list[str]) -> Results:
    results = []
    for image in images:
        picture = pipeline.finish(pipeline.prepare(Path(image).read_bytes(), Limits()))
        metadata = [picture.metadata[key] for key in FACTS]
        results.append([digest(picture.array.tobytes()), list(picture.array.shape), metadata])
    return results


def native_results(python: str, pipeline: Pipeline, images: list[str]) -> Results:
    program = (
        "import json, sys; from compare_mmocr_configs import load_pipeline, results_of;"
        "spec, images = json.load(sys.stdin);"
        "json.dump(results_of(load_pipeline(spec), images), sys.stdout)"
    )
    request = json.dumps([pipeline.spec, images])
    output = subprocess.check_output(
        [python, "-c", program], input=request, text=True, cwd=Path(__file__).parent
    )
    results: Results = json.loads(output)
    return results


def loader_results(config: Any, images: list[str], version: int) -> Results:
    """What the model is given by MMOCR's own config reader, dataset, loader and preprocessor."""
    root = config.test_dataloader.dataset if version else config.data.test
    leaf = root.datasets[0] if "datasets" in root else root
    leaf = leaf[0] if isinstance(leaf, list) else leaf
    pipeline = copy.deepcopy(leaf.get("pipeline") or root.pipeline)
    pipeline = pipeline[0] if isinstance(pipeline[0], list) else pipeline
    with tempfile.TemporaryDirectory() as folder:
        load = load_1 if version else load_0
        tensors = load(config, leaf.type, pipeline, images, Path(folder))
        return [[digest(t.contiguous().numpy().tobytes()), list(t.shape)] for t in tensors]


def load_0(config: Any, kind: str, pipeline: Any, images: list[str], folder: Path) -> list[Any]:
    from mmocr.datasets import build_dataloader, build_dataset

    word = {"box": [1, 1, 9, 1, 9, 9, 1, 9], "text": "a", "label": 1}
    row = {"text": "a", "height": 9, "width": 9, "annotations": [word]}
    rows = [{"filename": image, "file_name": image, **row} for image in images]
    (folder / "rows.jsonl").write_text("\n".join(map(json.dumps, rows)))
    (folder / "dict.txt").write_text("a\n")
    parser = {"type": "LineJsonParser", "keys": list(rows[0])}
    dataset = {
        "type": "OCRDataset",
        "ann_file": str(folder / "rows.jsonl"),
        "loader": {"type": "AnnFileLoader", "parser": parser},
        "pipeline": pipeline,
    }
    if kind == "KIEDataset":
        vars(__import__("numpy")).setdefault("int", int)  # which it uses, and numpy has dropped
        dataset |= {"type": kind, "dict_file": str(folder / "dict.txt")}
    tensors = []
    for batch in build_dataloader(
        build_dataset(dataset, {"test_mode": True}), 1, 0, 1, False, False
    ):
        tensor = batch["img"][0] if isinstance(batch["img"], list) else batch["img"]
        tensors.append((tensor.data[0] if hasattr(tensor, "cpu_only") else tensor)[0])
    return tensors


def load_1(config: Any, kind: str, pipeline: Any, images: list[str], folder: Path) -> list[Any]:
    from mmengine.runner import Runner
    from mmocr.registry import MODELS

    word = {"polygon": [1, 1, 9, 1, 9, 9, 1, 9], "bbox": [1, 1, 9, 9], "ignore": False}
    instances = [{**word, "text": "a", "bbox_label": 0, "edge_label": 0}]
    rows = [{"img_path": image, "instances": instances} for image in images]
    (file := folder / "rows.json").write_text(json.dumps({"metainfo": {}, "data_list": rows}))
    dataset = {"type": "OCRDataset", "ann_file": str(file), "test_mode": True, "pipeline": pipeline}
    sampler = {"type": "DefaultSampler", "shuffle": False}
    loader = Runner.build_dataloader({"batch_size": 1, "dataset": dataset, "sampler": sampler})
    if config.model.type == "MMDetWrapper":
        preprocess = MODELS.build({**config.model.cfg.data_preprocessor, "_scope_": "mmdet"})
    else:
        preprocess = MODELS.build(config.model.data_preprocessor)
    return [preprocess(batch, False)["inputs"][0] for batch in loader]


class Comparison:
    def __init__(self, python: str, images: list[str], version: int) -> None:
        self._python, self._images, self._version = python, images, version
        self._outcomes: dict[str, str] = {}  # most configs share their pipeline with others

    def outcome(self, path: Path) -> str:
        reader = __import__("mmengine" if self._version else "mmcv").Config
        try:
            theirs = reader.fromfile(str(path))
        except Exception as error:
            return f"failing: MMOCR cannot read it either ({type(error).__name__})"
        try:
            engine = load_target(path, "mmocr")[1]
        except UserError as error:
            return "failing: " + str(error).removeprefix(f"{path}: ")
        ours = read_config(path)
        for key in ("data", "test_dataloader", "model"):
            if ours.get(key) != theirs.get(key) and "::" not in engine.spec["preprocessor"]:
                return f"DIFFERENT: `{key}` is read otherwise than by MMOCR"
        if (key := engine.prepare_key()) not in self._outcomes:
            try:
                self._outcomes[key] = self._run(path, engine, theirs)
            except BadSample as error:
                self._outcomes[key] = f"failing: {error}"
        return self._outcomes[key]

    def _run(self, path: Path, engine: Pipeline, theirs: Any) -> str:
        through = results_of(load_pipeline(json.loads(json.dumps(engine.spec))), self._images)
        if [row[:2] for row in through] != loader_results(theirs, self._images, self._version):
            return "DIFFERENT: the MMOCR route, from MMOCR's own loader"
        try:
            native_steps(path)
        except UserError as error:
            return "through MMOCR: " + str(error).partition("recipe: ")[2].partition(". A")[0]
        native = native_results(self._python, load_target(path, "auto")[1], self._images)
        pairs = zip(self._images, native, through, strict=True)
        if differing := [Path(image).name for image, one, other in pairs if one != other]:
            return f"DIFFERENT: the native route, on {', '.join(differing)}"
        return "native and identical"


def main() -> int:
    import mmocr

    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("python", help="the Python of the project's own environment")
    parser.add_argument("images", nargs="+", type=Path)
    parser.add_argument("--configs", nargs="+", type=Path)
    arguments = parser.parse_args()
    shipped = Path(mmocr.__file__).with_name(".mim").glob("configs/*/*/*.py")
    configs = arguments.configs or sorted(p for p in shipped if "/_base_" not in str(p))
    images = [str(image.absolute()) for image in arguments.images]
    comparison = Comparison(
        str(Path(arguments.python).absolute()), images, int(mmocr.__version__[0])
    )

    rows = defaultdict(list)
    for path in configs:
        rows[path.parent.name, comparison.outcome(path)].append(f"`{path.stem}`")
    print("| Model | Result | Configs |\n| --- | --- | --- |")
    for (model, outcome), names in rows.items():
        print(f"| {model} | {outcome} | {', '.join(names)} |")
    return int(any(outcome.startswith("DIFFERENT") for _, outcome in rows))


if __name__ == "__main__":
    sys.exit(main())
