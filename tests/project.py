"""A user's project folder, and the ways to build in it."""

import json
import os
import re
import shutil
import signal
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import warm_snakemake
import yaml
from PIL import Image

from tensorbake.builder.jobs.decode_shard import decode_shard
from tensorbake.builder.jobs.emit_shard import emit_shard
from tensorbake.builder.jobs.harness import TargetJob
from tensorbake.builder.jobs.make_demo import make_demo
from tensorbake.builder.jobs.publish_target import publish_target
from tensorbake.builder.jobs.screen_samples import screen_samples
from tensorbake.builder.jobs.upload_target import upload_target
from tensorbake.builder.plan.planner import make_plan
from tensorbake.builder.plan.staging import stage
from tensorbake.config.loading import load_config
from tensorbake.config.reading import merge

ROOT = Path(__file__).resolve().parents[1]
BIN = Path(sys.executable).parent
WORK = {
    "demo": make_demo,
    "pixels": decode_shard,
    "screens": screen_samples,
    "receipts": emit_shard,
    "published": publish_target,
    "uploaded": upload_target,
}


def small_recipe(side=16, mean=0.5, layout="chw", dtype="float32"):
    return [
        {"decode": {"library": "pillow", "exif": "ignore", "color": "rgb"}},
        {"resize": {"short_side": side, "filter": "pillow-bicubic", "rounding": "floor"}},
        {"crop": {"height": 12, "width": 12, "rounding": "half-even"}},
        {"normalize": {"like": "torchvision", "mean": [mean, 0.4, 0.3], "std": [0.2, 0.3, 0.4]}},
        {"tensor": {"layout": layout, "dtype": dtype}},
    ]


def small_tensor(path):
    """`small_recipe()` by Pillow and numpy alone."""
    image = Image.open(path).convert("RGB")
    width, height = (16 * side // min(image.size) for side in image.size)
    image = image.resize((width, image.height), Image.BICUBIC).resize(
        (width, height), Image.BICUBIC
    )
    top, left = round((height - 12) / 2), round((width - 12) / 2)
    pixels = np.float32(image)[top : top + 12, left : left + 12] / np.float32(255)
    return ((pixels - np.float32([0.5, 0.4, 0.3])) / np.float32([0.2, 0.3, 0.4])).transpose(2, 0, 1)


def jpeg_recipe(side=16, crop=True):
    steps = [
        {"decode": {"library": "opencv", "exif": "ignore", "color": "rgb"}},
        {"resize": {"short_side": side, "filter": "opencv-area", "rounding": "half-up"}},
        {"crop": {"height": side, "width": side, "rounding": "floor"}},
        {"jpeg": {"quality": 95}},
    ]
    return steps if crop else steps[:2] + steps[3:]


def draw(path, seed, size=None):
    """A noisy, tinted picture; no two seeds give the same tensor."""
    random = np.random.default_rng(seed)
    height, width = size or random.integers(24, 48, 2)
    pixels = random.integers(0, 128, (height, width, 3)) + random.integers(0, 128, 3)
    path.parent.mkdir(parents=True, exist_ok=True)
    Image.fromarray(pixels.astype(np.uint8)).save(path)


def contents(folder):
    return {
        path.relative_to(folder).as_posix(): path.read_bytes()
        for path in sorted(folder.rglob("*"))
        if path.is_file()
    }


def identities(folder):
    """What tells a rewritten file from one that was left alone."""
    return {
        path.relative_to(folder).as_posix(): (status.st_ino, status.st_mtime_ns)
        for path in folder.rglob("*")
        if path.is_file() and (status := path.stat())
    }


@dataclass
class Run:
    status: int
    out: str
    err: str
    log: str = ""

    @property
    def text(self):
        return self.out + self.err

    @property
    def decoded(self):
        return sum(int(n.replace(",", "")) for n in re.findall(r"([\d,]+) decoded", self.err))

    @property
    def jobs(self):
        """The table of jobs that Snakemake prints in a dry run, and logs in a real one."""
        return dict(re.findall(r"^([\w.()-]+) +(\d+)$", self.text + self.log, re.MULTILINE))


class Project:
    """By default: ten pictures in three class folders, and one target `t` of them."""

    def __init__(self, folder):
        self.folder = folder
        self.data = folder / "data"
        self.out = folder / "results" / "t"
        folder.mkdir(parents=True, exist_ok=True)
        self.config = {
            "shard_size": 4,
            "datasets": {"pictures": {"kind": "folder", "path": str(self.data)}},
            "recipes": {"small": small_recipe()},
            "targets": {"t": {"dataset": "pictures", "recipe": "small", "format": "bin"}},
        }

    def add_pictures(self, count=10):
        for number in range(count):
            draw(self.data / ("ant", "bee", "cat")[number % 3] / f"{number:03d}.png", number)
        return self

    @property
    def pictures(self):
        return sorted(path for path in self.data.rglob("*") if path.is_file())

    def set(self, **settings):
        self.config = merge(self.config, settings)
        return self

    def target(self, **keys):
        return self.set(targets={"t": keys})

    def save(self):
        path = self.folder / "tensorbake.yaml"
        path.write_text(yaml.safe_dump(self.config))
        return path

    def command(self, *words):
        snakefile = ("-s", ROOT / "Snakefile", "--cores", "32", "--configfile", self.save())
        return [BIN / "snakemake", *(words or ["t"]), *snakefile]

    def execute(self, command, ok=True, env=None):
        logs = set(self.folder.glob(".snakemake/log/*"))
        is_ours = command[0] == BIN / "tensorbake" and command[1:2] in (["run"], ["compat"])
        is_run = is_ours or command[0] == BIN / "snakemake"
        if is_run and not env:
            done = warm_snakemake.run(command, self.folder)
        else:
            options = {"cwd": self.folder, "env": os.environ | (env or {}), "errors": "replace"}
            done = subprocess.run(command, capture_output=True, **options)
        new_logs = set(self.folder.glob(".snakemake/log/*")) - logs
        log = "".join(path.read_text(errors="replace") for path in new_logs)
        run = Run(done.returncode, done.stdout, done.stderr, log)
        assert "Traceback" not in run.text, run.text
        assert ok is None or (run.status == 0) == ok, run.text
        return run

    def snakemake(self, *words, **options):
        return self.execute(self.command(*words), **options)

    def tensorbake(self, *words, **options):
        self.save()
        return self.execute([BIN / "tensorbake", *map(str, words)], **options)

    def start(self, *words):
        """A run in a process group of its own, so that a test can kill all of it."""
        return subprocess.Popen(
            self.command(*words),
            cwd=self.folder,
            stdout=subprocess.DEVNULL,
            stderr=subprocess.PIPE,
            text=True,
            start_new_session=True,
            # A suite that runs in the background would pass on its deafness to Ctrl-C.
            preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
        )

    def plan(self, name="t", **settings):
        places = {"output_dir": self.folder / "results", "cache_dir": self.folder / "cache"}
        config = {key: str(path) for key, path in places.items()} | self.config | settings
        return make_plan(load_config(config), name)

    def bake(self, name="t", cores=1, **settings):
        """The same jobs in this process: for tests of what they write, not of when they run."""
        plan = self.plan(name, **settings)
        stage(plan)
        for kind, work in WORK.items():
            for job in plan.build.jobs:
                is_upload = plan.upload and plan.upload.reason and job == plan.upload.job
                if (job in plan.stale or is_upload) and job.startswith(kind):
                    work(TargetJob(plan.state, job, cores))
        return Path(plan.build.folder.root)

    def clean_build(self, name="t"):
        """What a first run in an empty folder writes, in one shard and with no cache."""
        folder = self.folder / "clean"
        try:
            places = {"output_dir": str(folder), "cache_dir": str(folder / "cache")}
            return contents(self.bake(name, shard_size=None, **places))
        finally:
            shutil.rmtree(folder, ignore_errors=True)

    def manifest(self, name="t"):
        lines = (self.out.parent / name / "manifest.jsonl").read_bytes().splitlines()
        return [json.loads(line) for line in lines]
