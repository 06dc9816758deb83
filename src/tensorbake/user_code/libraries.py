"""Tell installed software from the user's own files, and find the versions of libraries."""

import functools
import os
import re
import sys
import sysconfig
from collections.abc import Iterable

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
    """With the libraries that those require: torchvision's resize is Pillow's."""
    from importlib import metadata

    wanted = set(modules)
    found: dict[str, metadata.Distribution] = {}
    pending = []
    for distribution in metadata.distributions(path=search_path) if wanted else ():
        name = _normal(_field(distribution.read_text("METADATA"), "Name"))
        if name and found.setdefault(name, distribution) is distribution:
            listed = (
                f"{distribution.read_text('top_level.txt')}\n{distribution.read_text('RECORD')}"
            )
            if name in wanted or not wanted.isdisjoint(re.findall(r"^\w+", listed, re.MULTILINE)):
                pending.append(name)
    versions: dict[str, str] = {}
    while pending:
        if (name := pending.pop()) in found and name not in versions:
            versions[name] = found[name].version
            # Our own requirements, Snakemake among them, are no part of a function's arithmetic.
            requires = found[name].requires or () if name != "tensorbake" else ()
            pending += [_normal(line) for line in requires if "extra" not in line.partition(";")[2]]
    return versions


def _field(text: str | None, name: str) -> str:
    """One line of a distribution's metadata. Parsing all of it takes far longer."""
    found = re.search(rf"^{name}: *(.*)", text or "", re.MULTILINE)
    return found[1] if found else ""


def _normal(requirement: str) -> str:
    name = re.split(r"[^\w.-]", requirement)[0]
    return re.sub(r"[-.]+", "_", name).lower()
