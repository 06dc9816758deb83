"""Decode and resize one shard into the pixel store."""

from tensorbake.builder.jobs.harness import Job
from tensorbake.builder.records import PixelIndex
from tensorbake.cache.pixel_store import PixelStore
from tensorbake.errors import BadSample
from tensorbake.recipes.pipeline import load_pipeline
from tensorbake.sources import SampleReader
from tensorbake.support.digests import digest


def decode_shard(job: Job) -> None:
    """A bad image is recorded, not raised, so that all of them can be reported together."""
    build = job.build
    samples = job.samples_of(next(shard for shard in build.shards if shard.job == job.name))
    pipeline = load_pipeline(build.pipeline)
    index = PixelIndex(pipeline.prepare_key(), [""] * len(samples), {}, {})
    store = PixelStore(build.cache_dir, index.store_key, build.limits)

    def decode(place: int) -> bool:
        try:
            data = reader.read(samples[place])
            content = digest(data)
            picture = store.get(content)
            is_new = picture is None
            if picture is None:
                picture = pipeline.prepare(data, build.limits)
                store.put(content, picture)
        except BadSample as error:
            index.rejected[place] = str(error)
            return False
        index.digests[place] = content
        if picture.warnings:
            index.warnings[place] = picture.warnings
        return is_new

    # A shuffled shard is still read front to back.
    places = sorted(range(len(samples)), key=lambda i: (samples[i].path, samples[i].offset))
    with SampleReader(build.limits) as reader:
        for was_decoded in job.map(decode, places):
            job.counters.samples += 1
            job.counters.decoded += was_decoded
    job.finish(index)
