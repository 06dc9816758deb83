"""Which keys take a URL. Anywhere else one would be taken for a folder named `s3:`."""

from collections.abc import Mapping
from itertools import combinations
from typing import Any

from tensorbake.config.model import Config
from tensorbake.errors import UserError
from tensorbake.storage.urls import check_url, is_url, parse_url, refuse_url

_ADVICE = {
    "output_dir": "Build in a local folder, and set the target's `upload` to the URL.",
    "cache_dir": "The cache must lie on a disk, or on a file system that the nodes share.",
}
_CODE_KEYS = {"function", "depends", "env"}
_LOCAL_KEYS = {
    "": set(_ADVICE),
    "targets": {"model", "mmocr_config", "list"},
    "evaluations": {"onnx", "outputs", "python", "postprocess", *_CODE_KEYS},
}
_DATASET_KEYS = ("path", "annotations", "labels", "classes", "detections", "root")
# What lies below these is not ours to judge.
_FREE_KEYS = {"args", "resources", "providers", "replace"}


def refuse_urls(settings: object, where: str = "") -> None:
    """For the config as it was written, before any path is tidied."""
    if isinstance(settings, list):
        for index, item in enumerate(settings):
            refuse_urls(item, f"{where}[{index}]")
    elif isinstance(settings, Mapping):
        local = _LOCAL_KEYS.get(where.partition(".")[0], set())
        local = local | _CODE_KEYS if "function" in settings else local
        for key, value in settings.items():
            place = f"{where}.{key}".lstrip(".")
            if key in local:
                refuse_url(value, f"`{place}`", _ADVICE.get(place, ""))
            if key not in _FREE_KEYS:
                refuse_urls(value, place)


def check_dataset_urls(keys: Mapping[str, Any], where: str, opens_files_itself: bool) -> None:
    if opens_files_itself:
        refuse_url(keys.get("path"), f"`{where}.path`, with `kind: {keys['kind']}`,")
        return
    for key in _DATASET_KEYS:
        for value in given if isinstance(given := keys.get(key), list) else [given]:
            check_url(str(value), f"{where}.{key}")


def check_uploads(config: Config) -> None:
    places = {}
    for name, target in config.targets.items():
        if target.upload is None:
            continue
        check_url(target.upload, where := f"targets.{name}.upload")
        if not is_url(target.upload) or (url := parse_url(target.upload)).is_web:
            raise UserError(f"{where}: expected a URL such as `s3://bucket/prefix`")
        places[name] = url
    for (name, url), (other, its_url) in combinations(places.items(), 2):
        if url.holds(its_url) or its_url.holds(url):
            raise UserError(
                f"the targets `{name}` and `{other}` would both be uploaded into "
                f"{min(url, its_url)}. Give each a prefix of its own."
            )
