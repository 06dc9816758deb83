"""The same few pictures, written as each kind of dataset is published."""

import gzip
import io
import json
import pickle
import struct
from typing import NamedTuple

import numpy as np
import pyarrow
import pyarrow.parquet
from input_files import tar_bytes, write
from PIL import Image

CLASSES = ["ant", "bee", "cat"]


class ImageArray(NamedTuple):
    name: str
    label: int
    pixels: np.ndarray

    @property
    def path(self):
        return f"{CLASSES[self.label]}/{self.name}.png"

    @property
    def png(self):
        Image.fromarray(self.pixels).save(buffer := io.BytesIO(), "PNG")
        return buffer.getvalue()


def pictures(count=7, shape=(32, 32, 3), seed=0):
    """Their classes take turns, so that their own order is not that of the classes."""
    pixels = np.random.default_rng(seed).integers(0, 256, (count, *shape), np.uint8)
    return [ImageArray(f"{number:03d}", number % 3, one) for number, one in enumerate(pixels)]


def class_folders(rows):
    return {row.path: row.png for row in rows}


def parquet_bytes(columns, class_names=None, **options):
    table = pyarrow.table(columns)
    if class_names:
        features = {"label": {"names": class_names, "_type": "ClassLabel"}}
        metadata = {"huggingface": json.dumps({"info": {"features": features}})}
        table = table.replace_schema_metadata(metadata)
    pyarrow.parquet.write_table(table, buffer := io.BytesIO(), **options)
    return buffer.getvalue()


def hub_parquet(rows, **options):
    images = [{"bytes": row.png, "path": f"{row.name}.png"} for row in rows]
    columns = {"image": images, "label": [row.label for row in rows]}
    return parquet_bytes(columns, CLASSES, **{"row_group_size": 3} | options)


def shard(rows):
    members = [{f"{r.name}.png": r.png, f"{r.name}.cls": str(r.label)} for r in rows]
    return {name: data for own in members for name, data in own.items()}


def planes(rows):
    return np.stack([row.pixels.transpose(2, 0, 1).ravel() for row in rows])


def cifar_files(rows, protocol=4, keys=str.encode):
    def batch(part):
        values = {keys("data"): planes(part), keys("labels"): [row.label for row in part]}
        return pickle.dumps(values, protocol)

    meta = pickle.dumps({keys("label_names"): list(map(keys, CLASSES))}, protocol)
    files = {"data_batch_1": batch(rows[:3]), "data_batch_2": batch(rows[3:]), "batches.meta": meta}
    return {f"cifar-10-batches-py/{name}": data for name, data in files.items()}


def idx(array):
    array = np.asarray(array, np.uint8)
    return struct.pack(f">HBB{array.ndim}I", 0, 8, array.ndim, *array.shape) + array.tobytes()


def mnist_files(rows, start="train", compress=False):
    files = {
        f"{start}-images-idx3-ubyte": idx([row.pixels for row in rows]),
        f"{start}-labels-idx1-ubyte": idx([row.label for row in rows]),
    }
    return {f"{n}.gz": gzip.compress(data) for n, data in files.items()} if compress else files


def _csv(rows):
    lines = "".join(f"{row.path},{CLASSES[row.label]}\n" for row in rows)
    return class_folders(rows) | {"labels.csv": f"path,label\n{lines}"}


def _metadata(rows):
    lines = [json.dumps({"file_name": f"{row.name}.png", "label": row.label}) for row in rows]
    return {f"{row.name}.png": row.png for row in rows} | {"metadata.jsonl": "\n".join(lines)}


def _compressed(mode):
    return lambda rows: {f"pets.tar.{mode}": tar_bytes(class_folders(rows), mode=f"w:{mode}")}


# By name: the kind, its files, and the one that `path` names, if not their folder.
FORMS = {
    "folder": ("folder", class_folders, ""),
    "tar.gz": ("folder", _compressed("gz"), "pets.tar.gz"),
    "tar.bz2": ("folder", _compressed("bz2"), "pets.tar.bz2"),
    "tar.xz": ("folder", _compressed("xz"), "pets.tar.xz"),
    "csv": ("table", _csv, "labels.csv"),
    "metadata": ("table", _metadata, ""),
    "parquet": (
        "table",
        lambda rows: {
            "data/train-00000-of-00002.parquet": hub_parquet(rows[:4]),
            "data/train-00001-of-00002.parquet": hub_parquet(rows[4:]),
        },
        "",
    ),
    "shards": (
        "webdataset",
        lambda rows: {
            "00000.tar": tar_bytes(shard(rows[:4])),
            "00001.tar.gz": tar_bytes(shard(rows[4:]), mode="w:gz"),
        },
        "",
    ),
    "cifar": (
        "cifar",
        lambda rows: {"cifar-10-python.tar.gz": tar_bytes(cifar_files(rows), mode="w:gz")},
        "cifar-10-python.tar.gz",
    ),
    # Python 3 spells bytes as text in this protocol, so they cannot be read in place.
    "cifar, saved again": ("cifar", lambda rows: cifar_files(rows, protocol=2), ""),
}
GREY_FORMS = {
    "mnist": ("mnist", mnist_files, ""),
    "mnist, gzipped": ("mnist", lambda rows: mnist_files(rows, compress=True), ""),
}


def publish(form, folder, rows):
    """Write the dataset, and return its config keys."""
    kind, files, name = (FORMS | GREY_FORMS)[form]
    return {"kind": kind, "path": str(write(folder, files(rows)) / name)}
