"""Tell installed software from the user's own files, and find the versions of libraries."""

import functools
import os
import re
import sys
import sysconfig
from collections.abc import Iterable
from typing import TYPE_CHECKING

from tensorbake.user_code.reads import stamp_at

if TYPE_CHECKING:
    from importlib.metadata import Distribution

INSTALL_FOLDERS = {"site-packages", "dist-packages"}
SYSTEM_FOLDERS = (
    "/proc",
    "/sys",
    "/etc",
    "/bin",
    "/lib",
    "/lib64",
    "/usr/bin",
    "/usr/lib",
    "/usr/lib64",
    "/System",
    "/private/etc",
)


def is_installed(path: str) -> bool:
    """Whether a module is part of Python or of an installed library, and so has a version."""
    if INSTALL_FOLDERS.intersection(path.split(os.sep)):
        return True
    return os.path.realpath(path).startswith(
        os.path.realpath(sysconfig.get_path("stdlib")) + os.sep
    )


def is_software(path: str) -> bool:
    """Whether an absolute path belongs to the system, Python, a library or tensorbake itself."""
    return path.startswith(_software_folders()) or not INSTALL_FOLDERS.isdisjoint(path.split("/"))


@functools.cache
def _software_folders() -> tuple[str, ...]:
    python = [
        sysconfig.get_path("stdlib"),
        os.path.dirname(sys.executable),
        f"{sys.base_prefix}/lib",
    ]
    folders = [*SYSTEM_FOLDERS, *python, os.path.dirname(os.path.dirname(__file__))]
    return tuple({f"{path}/" for one in folders if one for path in (one, os.path.realpath(one))})


def library_versions(modules: Iterable[str], search_path: list[str]) -> dict[str, str]:
    """The versions of the libraries that provide `modules`, and of all that they require.

    Requirements affect results too: torchvision, for example, resizes with Pillow.
    """
    wanted, pending = set(modules), []
    found: dict[str, Distribution] = {}
    for folder in search_path if wanted else ():
        for name, distribution, tops in _distributions(
            folder, stamp_at(os.fsencode(folder or "."))
        ):
            is_first = found.setdefault(name, distribution) is distribution
            if is_first and (name in wanted or not wanted.isdisjoint(tops)):
                pending.append(name)
    versions: dict[str, str] = {}
    while pending:
        if (name := pending.pop()) in found and name not in versions:
            versions[name] = found[name].version
            # Skip tensorbake's requirements, such as Snakemake: they do not affect the results.
            requires = found[name].requires or () if name != "tensorbake" else ()
            pending += [_normal(line) for line in requires if "extra" not in line.partition(";")[2]]
    return versions


@functools.lru_cache(maxsize=64)
def _distributions(folder: str, stamp: int) -> list[tuple[str, "Distribution", set[str]]]:
    """The distributions in a folder, each with its name and top-level modules.

    `stamp` is only a key for the LRU cache: installing a package changes the folder's stamp.
    """
    from importlib import metadata

    found = []
    for one in metadata.distributions(path=[folder]):
        if name := _normal(_field(one.read_text("METADATA"), "Name")):
            listed = f"\n{one.read_text('top_level.txt')}\n{one.read_text('RECORD')}"
            found.append((name, one, set(re.findall(r"\n(\w+)", listed))))
    return found


def _field(text: str | None, name: str) -> str:
    """One line of a distribution's metadata. Parsing all of it takes far longer."""
    found = re.search(rf"^{name}: *(.*)", text or "", re.MULTILINE)
    return found[1] if found else ""


def _normal(requirement: str) -> str:
    name = re.split(r"[^\w.-]", requirement)[0]
    return re.sub(r"[-.]+", "_", name).lower()
