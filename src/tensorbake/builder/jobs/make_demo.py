"""Generate a demo dataset in the layout of the real one."""

import shutil

from tensorbake.builder.jobs.harness import TargetJob
from tensorbake.builder.outputs.folder import Folder
from tensorbake.builder.records import Receipt
from tensorbake.datasets import load_dataset
from tensorbake.datasets.demo import generate


def make_demo(job: TargetJob) -> None:
    folder = job.state.demo_data
    shutil.rmtree(folder, ignore_errors=True)
    folder.mkdir()
    generate(load_dataset(job.build.dataset, "dataset"), folder)
    files = [path.relative_to(folder).as_posix() for path in folder.rglob("*") if path.is_file()]
    job.finish(Receipt(files, Folder(str(folder)).stamps(files)))
