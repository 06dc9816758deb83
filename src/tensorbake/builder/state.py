"""One target's bookkeeping folder, `<output_dir>/.tensorbake/<target>/`.

A *job* is named by the one file that it makes there: `<stage>/<fingerprint>-<generation>`.
Those are the only files that Snakemake sees.
"""

from pathlib import Path

STATE_FOLDER = ".tensorbake"
DEMO, PIXELS, SCREENS, RECEIPTS, SEALS = "demo", "pixels", "screens", "receipts", "seals"


class State:
    def __init__(self, root: Path) -> None:
        self.root = root
        self.details = root / "details"  # the bulky part of each receipt
        self.owned = root / "owned"
        self.basis = root / "basis"
        self.journals = root / "journals"
        self.held = root / "held"
        self.displaced = root / "displaced"  # other people's files that lay at an output's name
        self.demo_data = root / "demo-data"
        # What the driver and its jobs tell each other; each run begins it afresh.
        self.run = root / "run"
        self.build = self.run / "build"
        self.samples = self.run / "samples"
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

    def details_of(self, job: str) -> Path:
        return self.details / flat(job)

    def samples_of(self, job: str) -> Path:
        return self.samples / flat(job)


def flat(job: str) -> str:
    return job.replace("/", "-")
