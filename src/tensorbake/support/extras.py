"""Libraries that only some datasets and formats need, and that an extra installs."""

import importlib
from typing import Any

from tensorbake.errors import UserError

# For each module: the feature that needs it, its PyPI package, and the extra that installs it.
_EXTRAS = {
    "pyarrow": ("reading Parquet", "pyarrow", "parquet"),
    "google_crc32c": ("writing TFRecord", "google-crc32c", "tfrecord"),
    "onnxruntime": ("running an ONNX model", "onnxruntime", "onnx"),
    "obstore": ("object storage", "obstore", "remote"),
    "botocore": ("S3", "botocore", "remote"),
    "pillow_heif": ("reading HEIC", "pillow-heif", "heic"),
}


def missing_extra(module: str) -> str:
    purpose, package, extra = _EXTRAS[module.partition(".")[0]]
    return (
        f"{purpose} needs {package}, which is not installed. Run `pip install {package}`, "
        f"or `pip install '.[{extra}]'` in a clone of tensorbake."
    )


def import_extra(module: str) -> Any:
    try:
        return importlib.import_module(module)
    except ModuleNotFoundError:
        raise UserError(missing_extra(module)) from None
