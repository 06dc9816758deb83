"""What goes into a job's name. Anything that can change an output's bytes must be here."""

import os
from operator import attrgetter

import msgspec

from tensorbake.builder.outputs.folder import FORMAT_VERSION, Folder
from tensorbake.builder.outputs.provenance import library_versions
from tensorbake.builder.plan.resolve import Resolved
from tensorbake.builder.records import Basis
from tensorbake.config.model import Config
from tensorbake.sources.sample import Sample
from tensorbake.support.digests import fingerprint
from tensorbake.support.installation import environment_file

# These keys are read only when publishing, or act only through the samples' order.
NOT_FOR_EMITTING = {"lists", "aipp", "seed"}

_identity = attrgetter("source", "stamp", "offset", "size", "member")
_annotation = attrgetter("label", "extra")


def sources_of(samples: list[Sample]) -> str:
    """Names and stamps, which are cheap. Jobs hash the content, and that finds the pixels."""
    return fingerprint(list(map(_identity, samples)))


def labels_of(samples: list[Sample]) -> str:
    return fingerprint(list(map(_annotation, samples)))


class Fingerprints:
    def __init__(self, config: Config, resolved: Resolved, folder: Folder, use_conda: bool) -> None:
        pipeline, target, output = resolved.pipeline, resolved.target, resolved.format
        # Under conda the jobs' libraries are not ours to see, but their environment file is.
        conda = environment_file(pipeline.environment).read_bytes() if use_conda else None
        self.geometry = fingerprint(pipeline.prepare_key(), config.limits, conda)
        self.values = pipeline.finish_key()
        settings = {key: getattr(target, key) for key in output.keys - NOT_FOR_EMITTING}
        self.format = fingerprint(target.format, output.version, settings, target.routes)
        dataset = msgspec.to_builtins(resolved.dataset)
        self.description = fingerprint(
            FORMAT_VERSION,
            target,
            {key: value for key, value in dataset.items() if key != "path"},
            resolved.is_demo,
            resolved.class_names,
            pipeline.spec,
            config.on_error,
            library_versions(),
            os.path.abspath(folder.root) if target.lists else None,
        )
        self._counts = [(split, len(samples)) for split, samples in resolved.splits.items()]

    def basis(self, sources: list[str], labels: list[str]) -> Basis:
        return Basis(
            sources=fingerprint(self._counts, sources),
            geometry=self.geometry,
            values=self.values,
            format=self.format,
            labels=fingerprint(labels),
            description=self.description,
        )
