"""Small input files for the tests of sources and datasets. Listing never decodes, so an image's
content is just its name."""

import io
import tarfile
import zipfile

from tensorbake.containers import SampleReader
from tensorbake.datasets import Context, load_dataset
from tensorbake.support.limits import Limits


def named(*names):
    return {name: name.encode(errors="surrogateescape") for name in names}


def tar_bytes(files, format=tarfile.GNU_FORMAT, mode="w"):
    """`files` maps names to bytes, or to (tar type, link target). It may be a list of pairs."""
    buffer = io.BytesIO()
    with tarfile.open(fileobj=buffer, mode=mode, format=format) as archive:
        for name, content in files.items() if isinstance(files, dict) else files:
            entry = tarfile.TarInfo(name)
            if isinstance(content, tuple):
                entry.type, entry.linkname = content
                archive.addfile(entry)
            else:
                content = content.encode() if isinstance(content, str) else content
                entry.size = len(content)
                archive.addfile(entry, io.BytesIO(content))
    return buffer.getvalue()


def zip_bytes(files, compression=zipfile.ZIP_DEFLATED):
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w", compression) as archive:
        for name, content in files.items():
            archive.writestr(name, content)
    return buffer.getvalue()


def write(path, content):
    """Text or bytes to a file; a dict of files to a folder, or to a tar or zip by the suffix."""
    path.parent.mkdir(parents=True, exist_ok=True)
    if isinstance(content, dict) and path.suffix in (".tar", ".zip"):
        content = tar_bytes(content) if path.suffix == ".tar" else zip_bytes(content)
    if isinstance(content, dict):
        for name, inner in content.items():
            write(path / name, inner)
    else:
        path.write_bytes(content.encode() if isinstance(content, str) else content)
    return path


def write_lmdb(path, values):
    import lmdb

    path.parent.mkdir(parents=True, exist_ok=True)
    with lmdb.open(bytes(path)) as environment, environment.begin(write=True) as transaction:
        for key, value in values.items():
            transaction.put(key.encode(), value)
    return path


def read_all(samples, limits=None):
    with SampleReader(limits or Limits()) as reader:
        return {sample.source: reader.read(sample) for sample in samples}


def dataset_of(kind, path, **keys):
    keys = {key: str(value) if hasattr(value, "parent") else value for key, value in keys.items()}
    return load_dataset({"kind": kind, "path": str(path), **keys}, kind)


def listing_of(kind, path, split=None, label_order="sorted", **keys):
    return dataset_of(kind, path, **keys).list_samples(split, Context(None, Limits(), label_order))


def labels_of(listing):
    return {sample.source: sample.label for sample in listing.samples}


def splits_of(kind, path, **keys):
    return dataset_of(kind, path, **keys).splits(Context(None))


def sources_of(listing):
    return [sample.source for sample in listing.samples]


def partners_of(listing, name):
    """Each sample's partner's content, or None where that cannot be read."""
    partners = {sample.source: sample.partners[name] for sample in listing.samples}
    data = read_all(partner for partner in partners.values() if not partner.error)
    return {source: data.get(partner.source) for source, partner in partners.items()}


def under(folder, files):
    return {f"{folder}/{name}": content for name, content in files.items()}
