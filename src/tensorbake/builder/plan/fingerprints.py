"""What goes into a job's name. Anything that can change an output's bytes must be here."""

import os
from operator import attrgetter

import msgspec

from tensorbake.builder.environments import environment_text
from tensorbake.builder.outputs.folder import FORMAT_VERSION, Folder
from tensorbake.builder.plan.resolve import Resolved
from tensorbake.builder.provenance import library_versions
from tensorbake.builder.records import Fingerprints
from tensorbake.config.model import Config
from tensorbake.samples import Sample, file_of, record_of
from tensorbake.support.digests import fingerprint
from tensorbake.support.stamps import is_coarse
from tensorbake.support.versions import installed

# Increase this when the jobs' records change in form or meaning, so that old ones are ignored.
RECORDS_VERSION = 3

_identity = attrgetter("source", "stamp", "offset", "size", "member", "box", "error")
_annotation = attrgetter("label", "group", "extra")


def sources_of(samples: list[Sample], partners: list[str], with_records: bool) -> str:
    """Fingerprint the sources' names and stamps, which is cheap. Only jobs hash their content."""
    files = samples + [file_of(sample, name) for name in partners for sample in samples]
    records = list(map(record_of, samples)) if with_records else []
    # With coarse times, the files of two datasets may have the same names and stamps.
    place = [samples[0].path] if is_coarse(samples[0].stamp) else []
    return fingerprint([*map(_identity, files), *records, *place])


def labels_of(samples: list[Sample]) -> str:
    return fingerprint(list(map(_annotation, samples)))


def place_of(resolved: Resolved) -> str:
    """Fingerprint the project's location, which can decide what files the user's code opens."""
    scripts = [one.call.function for one in resolved.tensors.functions]
    return fingerprint(ascii((os.getcwd(), scripts, resolved.dataset, resolved.target.split)))


def make_fingerprints(
    config: Config,
    resolved: Resolved,
    folder: Folder,
    use_conda: bool,
    sources: list[str],
    labels: list[str],
) -> Fingerprints:
    """Fingerprint a build. `sources` and `labels` have one fingerprint for each shard."""
    tensors, target, output = resolved.tensors, resolved.target, resolved.format
    # Under conda the planner cannot see the jobs' libraries, so use their environment file.
    conda = environment_text(tensors) if use_conda else None
    keys = msgspec.to_builtins(output.keys)
    in_files = {key: value for key, value in keys.items() if key not in output.keys_not_in_files}
    dataset = {k: v for k, v in msgspec.to_builtins(resolved.dataset).items() if k != "path"}
    counts = [(split, len(samples)) for split, samples in resolved.splits.items()]
    # A library's version may affect the pixels of some files, and only the jobs can tell which.
    versions = library_versions()
    decoders = {name: version for name, version in versions.items() if name != "tensorbake"}
    decoders["pillow_heif"] = installed("pillow_heif")
    return Fingerprints(
        version=RECORDS_VERSION,
        sources=fingerprint(counts, sources),
        geometry=fingerprint(
            RECORDS_VERSION, tensors.prepare_key(), config.limits, conda, decoders
        ),
        values=tensors.finish_key(),
        format=fingerprint(target.format, output.identity(), in_files, target.routes),
        labels=fingerprint(labels),
        description=fingerprint(
            FORMAT_VERSION,
            msgspec.structs.replace(target, recipe=None, tensors={}, upload=None),
            dataset,
            repr(tensors.specs),  # The user's `args` may hold what msgpack cannot sort.
            resolved.is_demo,
            resolved.class_names,
            config.on_error,
            versions,
            os.fsencode(os.path.abspath(folder.root)) if keys.get("lists") else None,
            *(function.identity for function in resolved.hooks),
        ),
    )
