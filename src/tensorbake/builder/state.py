"""One target's bookkeeping folder, `<output_dir>/.tensorbake/<target>/`.

A *job* is named by the one file that it makes there: `<stage>/<fingerprint>-<attempt>`.
Those are the only files that Snakemake sees.
"""

from pathlib import Path

STATE_FOLDER = ".tensorbake"
DEMO, PIXELS, SCREENS, RECEIPTS, PUBLISHED = "demo", "pixels", "screens", "receipts", "published"
UPLOADED = "uploaded"
STAGES = (DEMO, PIXELS, SCREENS, RECEIPTS, PUBLISHED, UPLOADED)


class State:
    def __init__(self, root: Path) -> None:
        self.root = root
        self.details = root / "details"  # each receipt's lines of the manifest
        self.owned = root / "owned"
        self.fingerprints = root / "basis"  # the fingerprints of the last finished build
        self.origin = root / "origin"  # the dataset that the outputs were made from
        self.runs = root / "runs"  # the attempt that the next run's stale jobs get
        self.first_run = root / "first-run"  # an empty file, whose mtime is the first run's time
        self.verified = root / "verified"  # stamps that differed from a receipt's, with equal bytes
        self.mirror = root / "mirror"  # what lies at the target's `upload`
        self.journals = root / "journals"
        self.held = root / "held"  # the descriptions, while the target is unfinished
        self.displaced = root / "displaced"  # files that lay at an output's name, and were not ours
        self.demo_data = root / "demo-data"
        self.passing_pixels = root / "passing-pixels"  # in place of the cache, with `cache: false`
        # Files that the driver and its jobs exchange. Each run recreates this folder.
        self.run = root / "run"
        self.build = self.run / "build"
        self.run_id = self.run / "id"  # A job stops if this file disappears or changes.
        self.samples = self.run / "samples"
        self.folders = self.run / "folders"  # the states of the folders that hold the samples
        self.progress = self.run / "progress"
        self.errors = self.run / "errors"
        self.logs = self.run / "logs"
        self.scratch = self.run / "scratch"
        self.library = self.run / "library"

    @classmethod
    def of_target(cls, output_dir: str, target: str) -> "State":
        return cls(Path(output_dir, STATE_FOLDER, target))

    def file(self, job: str) -> Path:
        return self.root / job

    def samples_of(self, job: str) -> Path:
        return self.samples / flat(job)


def attempt_of(job: str) -> int:
    return int(job.rpartition("-")[2])


def flat(job: str) -> str:
    return job.replace("/", "-")
