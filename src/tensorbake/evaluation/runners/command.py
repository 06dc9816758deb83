"""Run a model through a shell command, on folders of copies of its inputs.

Links would be faster. But some runners refuse them, and one that writes would damage the target.
"""

import contextlib
import os
import re
import shlex
import shutil
import subprocess
import tempfile
from collections.abc import Iterator, Sequence
from pathlib import Path

from tensorbake.builder.state import flat
from tensorbake.errors import UserError
from tensorbake.evaluation import BadOutput
from tensorbake.evaluation.job import EvaluationJob, Inferred
from tensorbake.evaluation.outputs import read_files
from tensorbake.evaluation.pairing import pair_outputs
from tensorbake.evaluation.runners import PLACEHOLDER, named_files
from tensorbake.recipes.tensors import MAIN
from tensorbake.support.atomic import MODE
from tensorbake.support.digests import file_digest
from tensorbake.support.wording import counted, printable, some_of
from tensorbake.user_code.reads import look_at

# Outputs are cached only when a call ends, so a kill loses at most this much work.
FILES_PER_CALL, BYTES_PER_CALL = 1000, 2 << 30
LOG_LINES, LOG_BYTES = 20, 8192


def infer(job: EvaluationJob, numbers: Sequence[int]) -> Iterator[Inferred]:
    job.check_runner()
    inputs, log = job.inputs, job.state.logs / f"{flat(job.name)}.command.log"
    log.parent.mkdir(parents=True, exist_ok=True)
    size = os.path.getsize(inputs.folder / inputs.tensor(inputs.files[numbers[0]])["file"])
    step = job.runner.files_per_call or max(1, min(FILES_PER_CALL, BYTES_PER_CALL // (size or 1)))
    for start in range(0, len(numbers), step):
        with tempfile.TemporaryDirectory(dir=job.state.scratch.resolve()) as scratch:
            yield from _call(job, numbers[start : start + step], Path(scratch), log)


def _call(
    job: EvaluationJob, numbers: Sequence[int], folder: Path, log: Path
) -> Iterator[Inferred]:
    inputs, text = job.inputs, str(job.runner.command)
    named = sorted((inputs.name_of(inputs.files[number]), number) for number in numbers)
    for tensor in job.build.inference.tensors:
        for _, number in named:
            _copy(job, number, tensor, folder / _folder_name(tensor))
    listed = b"".join(os.fsencode(folder / "inputs" / name) + b"\n" for name, _ in named)
    (folder / "input_list").write_bytes(listed)
    (folder / "outputs").mkdir()
    for parent, _, _ in os.walk(folder):
        os.chmod(parent, 0o755)  # ais_bench refuses a folder that the group can write.

    def path_of(found: re.Match[str]) -> str:
        return shlex.quote(str(folder / (_folder_name(found[3]) if found[3] else found[2])))

    undeclared = (p for p in named_files(text) if os.path.realpath(p) not in job.build.code_files)
    reads = list(filter(None, (look_at(os.fsencode(path)) for path in undeclared)))
    if status := _execute(job, PLACEHOLDER.sub(path_of, text), log):
        how = f"exited with status {status}" if status > 0 else f"was killed by signal {-status}"
        raise _failure(f"the command {how}", log)
    job.check_runner()
    reads = [read for read in reads if read.is_untouched()]  # Changed files are its logs.
    try:
        pairing = pair_outputs([name for name, _ in named], folder / "outputs")
    except UserError as error:
        raise _failure(str(error).replace(str(folder / "outputs"), "{outputs}"), log) from None
    missing = pairing.missing
    problems = [f"{counted(len(missing), 'input')}: {some_of(missing)}"] if missing else []
    for (_, number), paths in zip(named, pairing.paths, strict=True):
        try:
            if paths:
                yield Inferred(number, read_files(paths), reads)
                reads = []
        except BadOutput as cause:
            problems.append(f"{job.store.describe(number)}: {cause}")
    if problems:
        raise _failure(f"the command left no output for {'; '.join(problems[:5])}", log)


def _folder_name(tensor: str) -> str:
    return "inputs" if tensor == MAIN else f"inputs.{tensor}"


def _copy(job: EvaluationJob, number: int, tensor: str, folder: Path) -> None:
    inputs, file = job.inputs, job.inputs.files[number]
    name, path = inputs.tensor(file, tensor)["file"], folder / inputs.name_of(file, tensor)
    path.parent.mkdir(parents=True, exist_ok=True)
    shutil.copyfile(inputs.folder / name, path)
    path.chmod(MODE)
    inputs.check(name, file_digest(str(path)))


def _execute(job: EvaluationJob, command: str, log: Path) -> int:
    words = ["bash", "-o", "pipefail", "-c", command]
    with log.open("wb") as file:
        process = subprocess.Popen(words, stdin=subprocess.DEVNULL, stdout=file, stderr=file)
    try:
        while True:
            with contextlib.suppress(subprocess.TimeoutExpired):
                return process.wait(0.25)
            job.tick()
    finally:
        process.kill()


def _failure(message: str, log: Path) -> UserError:
    with log.open("rb") as file:
        file.seek(max(0, log.stat().st_size - LOG_BYTES))
        lines = file.read().decode(errors="replace").splitlines()[-LOG_LINES:]
    shown = "".join(f"\n  {printable(line.expandtabs())}" for line in lines)
    ending = f"The end of its log, {log}:{shown}" if lines else "It printed nothing."
    return UserError(f"{message.removesuffix('.')}. {ending}")
