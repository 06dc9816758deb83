"""A function behaves as in its own script, and whatever it reads decides what is reused."""

import json
import os
import shutil
import sqlite3
import subprocess
import sys
import tarfile
from contextlib import closing

import numpy as np
import pytest
from own_code import DECODE, assert_tensors, step, use, values, write
from PIL import Image
from project import Project, contents, draw, identities

import tensorbake
from tensorbake.builder.jobs import function_results
from tensorbake.errors import UserError

pytestmark = pytest.mark.usefixtures("in_the_project")


def text_file(name, template="{}"):
    return lambda project, gain: write(project, name, template.format(gain))


def picture_file(project, gain):
    Image.new("L", (1, 1), gain).save("gain.png")


def database(project, gain):
    with closing(sqlite3.connect("gain.db")) as connection:
        connection.execute(f"pragma user_version = {gain}")


def listed_files(project, gain):
    for number in range(gain):
        write(project, f"many/{number}", "")


def optional_file(project, gain):
    if gain > 1:
        write(project, "optional.txt", "")


def link(project, gain):
    write(project, f"gain-{gain}.txt", str(gain))
    (project.folder / "new").symlink_to(f"gain-{gain}.txt")
    os.replace("new", "gain.txt")


MODULE = text_file("v-1/settings.py", "GAIN = {}")
# An expression for the gain, and what stores it.
WAYS = {
    "open": ("int(open('gain.txt').read())", text_file("gain.txt")),
    "a link": ("int(open('gain.txt').read())", link),
    "read and write": ("int(open('gain.txt', 'r+').read())", text_file("gain.txt")),
    "numpy": ("int(numpy.load('gain.npy'))", lambda _, gain: np.save("gain.npy", gain)),
    "opencv": ("__import__('cv2').imread('gain.png', 0)[0, 0]", picture_file),
    "sqlite": ("sqlite3.connect('gain.db').execute('pragma user_version').fetchone()[0]", database),
    "a command": (
        "int(subprocess.check_output('cat<gain.txt', shell=True))",
        text_file("gain.txt"),
    ),
    "a thread": (
        "int(ThreadPool(1).apply(pathlib.Path('gain.txt').read_text))",
        text_file("gain.txt"),
    ),
    "a listing": ("len(glob.glob('many/*'))", listed_files),
    "a missing file": ("1 + os.path.exists('optional.txt')", optional_file),
    "runpy": ("runpy.run_path('v-1/settings.py')['GAIN']", MODULE),
    "a computed import": ("__import__('neddih'[::-1]).GAIN", text_file("hidden.py", "GAIN = {}")),
    "a computed library": (
        "sys.path.append('site-' + str('packages')[:]) or __import__('bil'[::-1]).GAIN",
        lambda project, gain: write(project, "site-packages/lib.py", f"GAIN = {gain}" + " " * gain),
    ),
}
IMPORTS = (
    "import glob, os, pathlib, runpy, sqlite3, subprocess, sys, numpy\n"
    "from multiprocessing.pool import ThreadPool\n"
)


@pytest.mark.slow
@pytest.mark.parametrize("when", ["import", "call"])
@pytest.mark.parametrize("way", WAYS)
def test_what_it_reads_is_tracked_without_being_declared(project, way, when):
    expression, store = WAYS[way]
    code = f"def gain(): return {expression}\n"
    code += "GAIN = gain()\nf = lambda a: [GAIN]" if when == "import" else "f = lambda a: [gain()]"
    store(use(project, IMPORTS + code), 1)
    assert values(project.bake(cores=2)) == [1]
    assert not project.plan().stale
    store(project, 2)
    assert values(project.bake(cores=2)) == [2]
    assert contents(project.out) == project.clean_build()


GAIN = "def f(image):\n    return [int(open('gain.txt').read())]"


@pytest.mark.slow
def test_only_a_change_of_content_calls_it_again(project):
    write(use(project, GAIN), "gain.txt", "1")
    assert project.snakemake().decoded == 10
    os.utime("gain.txt")
    assert not project.plan().stale
    write(project, "gain.txt", "2")
    assert "gain.txt, which your function read, has changed" in project.snakemake("t", "-n").text
    assert project.snakemake().decoded == 10
    write(project, "gain.txt", "1")
    assert project.snakemake().decoded == 0 and values(project.out) == [1]
    write(project, "gain.txt", "3")  # The last run found every image, and called nothing.
    assert values(project.bake()) == [3]


@pytest.mark.slow
def test_a_file_beside_each_image(project):
    for number, path in enumerate(pictures := project.pictures):
        path.with_suffix(".txt").write_text(str(number))
    use(project, "def f(path):\n    return [int(open(path[:-3] + 'txt').read())]", takes="path")
    before = identities(project.bake(cores=2))
    pictures[-1].with_suffix(".txt").write_text("77")
    assert len(project.plan().to_decode) == 1
    assert values(project.bake(cores=2)) == [*range(9), 77]
    after = identities(project.out)
    assert [n for n in after if "/" in n and after[n] != before[n]] == ["bin/008.bin"]


@pytest.mark.slow
def test_each_tile_rests_on_what_was_read_for_the_last(project):
    code = "def f(tile):\n    return [int(open('gain.txt').read())]"
    write(project, "mine.py", code)
    tiles = {"tiles": {"height": 20, "width": 20, "stride": 20}}
    project.target(recipe=[DECODE, tiles, step("mine.py:f")], naming="batch")
    for gain in (1, 2):
        write(project, "gain.txt", str(gain))
        assert values(project.bake()) == [gain]


@pytest.mark.slow
def test_a_copy_of_the_project_reads_its_own_files(project, tmp_path, monkeypatch):
    write(use(project, GAIN), "gain.txt", "1")
    project.bake()
    copy = Project(shutil.copytree(project.folder, tmp_path / "copy"))
    copy.config = project.config  # The same images and the same cache.
    monkeypatch.chdir(copy.folder)
    write(copy, "gain.txt", "2")
    assert values(copy.bake()) == [2]


@pytest.mark.slow
def test_its_own_logs_and_temporary_files_do_not_count(project):
    code = """
        import logging, os, subprocess, tempfile, cv2, numpy
        logging.basicConfig(filename="run.log", force=True)
        os.makedirs("debug", exist_ok=True)
        def f(image):
            logging.warning("called")
            with tempfile.TemporaryDirectory() as folder:
                cv2.imwrite(f"{folder}/a.png", image)
                subprocess.run(["cp", f"{folder}/a.png", f"{folder}/b.png"])
                return cv2.imread(f"{folder}/b.png")
    """
    use(project, code).bake(cores=2)
    calls = (project.folder / "run.log").read_text()
    assert not project.plan().stale
    project.target(format="npy").bake(shard_size=100)
    assert (project.folder / "run.log").read_text() == calls
    assert not list(project.folder.rglob("__pycache__"))


@pytest.mark.parametrize(("mode", "keys"), [("r", {}), ("r+", {}), ("r", {"depends": "gain.txt"})])
@pytest.mark.parametrize("edits", ["2", "21"])
def test_a_file_that_changes_during_the_run_leaves_nothing(project, mode, keys, edits):
    """Another process edits it, unobserved, and may put it back before the call ends."""
    code = f"""
        import os
        def f(image):
            gain = int(open("gain.txt", "{mode}").read())
            if len(image) == 99:
                if not os.fork():
                    for text in "{edits}":
                        open("gain.txt", "w").write(text)
                    os._exit(0)
                os.wait()
            return [gain]
    """
    draw(project.pictures[5], 1, (99, 30))
    write(use(project, code, **keys).set(shard_size=None), "gain.txt", "1")
    with pytest.raises(UserError, match=r"gain\.txt, which your function reads, changed during"):
        project.bake()
    assert not list(project.folder.rglob("*.pack"))


def test_a_file_that_changes_between_two_jobs_stops_the_run(project, monkeypatch):
    from project import WORK

    def decode_and_edit(job, decode=WORK["pixels"]):
        decode(job)
        write(project, "gain.txt", "2")

    write(use(project, GAIN), "gain.txt", "1")
    with monkeypatch.context() as patch, pytest.raises(UserError, match="changed during the run"):
        patch.setitem(WORK, "pixels", decode_and_edit)
        project.bake()
    assert values(project.bake()) == [2]


@pytest.mark.slow
@pytest.mark.parametrize("keys", [{"naming": "stem"}, {"naming": "batch", "batch_size": 3}])
def test_a_failure_is_tried_again_in_the_next_run(project, monkeypatch, keys):
    code = """
        import os
        def f(image):
            if len(image) == 99 and os.environ["SERVICE"] == "down":
                raise RuntimeError("no answer")
            return [len(image)]
    """
    draw(project.pictures[1], 1, (99, 30))
    use(project, code).set(on_error="skip").target(**keys)
    assert "skipped 1 of 10" in project.snakemake(env={"SERVICE": "down"}).err
    assert project.snakemake(env={"SERVICE": "up"}).decoded == 1
    monkeypatch.setenv("SERVICE", "up")
    assert contents(project.out) == project.clean_build() and not project.plan().stale


@pytest.mark.parametrize(
    "failure",
    [
        "raise RuntimeError('std::bad_alloc')",
        "raise RuntimeError('DefaultCPUAllocator: not enough memory')",
        "raise RuntimeError('CUDA error: CUBLAS_STATUS_ALLOC_FAILED')",
        "raise ValueError('a bad image') from MemoryError()",
        "__import__('numpy').empty(1 << 60, 'uint8')",
    ],
)
def test_a_lack_of_memory_is_never_blamed_on_an_image(project, failure):
    with pytest.raises(MemoryError):
        use(project, f"def f(image): {failure}").set(on_error="skip").bake()


@pytest.mark.slow
def test_a_skipped_images_reason_is_the_same_in_every_build(project):
    (project.data / "ant/bad.png").write_text("junk")
    with tarfile.open("pictures.tar", "w") as archive:
        archive.add(project.data, ".")
    code = """
        import os
        def f(path):
            if "bad" in path:
                raise ValueError(path, object(), os.path.abspath("table.txt"))
            return [1]
    """
    use(project, code, takes="path").set(on_error="skip")
    for path in ("data", "pictures.tar"):
        out = project.set(datasets={"pictures": {"path": path}}).bake()
        assert json.loads((out / "skipped.jsonl").read_text())["reason"] == (
            "mine.py, line 4: ValueError: ('ant/bad.png', <object object>, 'table.txt') "
            "(in mine.py:f)"
        )


def test_each_script_has_its_own_modules(project):
    for name, gain in (("day", 1), ("night", 20)):
        code = (
            "import utils\ndef f(a):\n    from parts import late\n    return a + utils.A + late.B"
        )
        write(project, f"{name}/pre.py", code)
        write(project, f"{name}/utils.py", f"A = {gain}")
        write(project, f"{name}/parts/late.py", f"B = {gain * 2}")
    write(project, "zero.py", "f = lambda image: image * 0")
    project.target(recipe=[DECODE, step("zero.py:f"), step("day/pre.py:f"), step("night/pre.py:f")])
    assert values(project.bake()) == [63]


@pytest.mark.slow
def test_functions_of_one_name_have_their_own_results(project):
    for version in (1, 2):
        write(project, f"models/v{version}/pre.py", f"f = lambda image: [{version}]")
    for version in (1, 2):
        project.target(recipe=[DECODE, step(f"models/v{version}/pre.py:f", depends="models")])
        assert values(project.bake()) == [version]


def test_workers_share_no_open_file_or_thread(project):
    (project.folder / "table.bin").write_bytes(bytes(range(7, 256)) * 4096)
    code = """
        import os, time
        from multiprocessing.pool import ThreadPool
        POOL, TABLE, IMPORTER = ThreadPool(2), open("table.bin", "rb", 0), os.getpid()
        def f(image):
            TABLE.seek(0)
            time.sleep(0.01)
            return [POOL.apply_async(TABLE.read, [1]).get(30)[0], IMPORTER == os.getpid()]
    """
    assert_tensors(use(project, code).set(shard_size=None).bake(cores=3), [np.array([7, 1])] * 10)


def test_a_script_may_start_processes_and_they_end_with_it(project):
    code = """
        import concurrent.futures, fcntl
        LOCK = open("lock", "w")
        fcntl.flock(LOCK, fcntl.LOCK_SH)
        def height(image):
            return len(image)
        POOL = concurrent.futures.ProcessPoolExecutor(1)
        def f(image):
            return [POOL.submit(height, image).result(30) == len(image)]
    """
    assert values(use(project, code).bake()) == [True]
    subprocess.run(["flock", "--timeout", "30", "lock", "true"], check=True)


def test_a_crash_at_import_names_the_script(project):
    use(project, "import ctypes, faulthandler\nfaulthandler.disable()\nctypes.string_at(0)")
    with pytest.raises(
        UserError, match=r"crashed \(Segmentation fault\) in the import of mine\.py"
    ):
        project.bake()


def test_depends_may_not_hold_the_runs_own_files(project):
    with pytest.raises(UserError, match=r"`depends` names \., which holds"):
        use(project, "f = lambda image: image", depends=".").plan()


def applied(function):
    return tensorbake.apply_recipe([DECODE, step(function)], np.zeros((2, 2), "uint8")).tolist()


@pytest.mark.parametrize("function", ["mine.py:f", "mine:f"])
def test_a_notebook_sees_edits_and_keeps_its_own_modules(project, monkeypatch, function):
    monkeypatch.setitem(sys.modules, "utils", ours := type(sys)("utils"))
    code = """
        import utils
        open("imports", "a").write("x")
        TABLE = int(open("table.txt").read())
        f = lambda image: [utils.A, TABLE]
    """
    write(project, "mine.py", code)
    path, folder = list(sys.path), os.getcwd()
    for a, table in [(1, 1), (1, 1), (2, 1), (2, 33)]:
        for name, text in (("utils.py", f"A = {a}"), ("table.txt", str(table))):
            if not os.path.exists(name) or (project.folder / name).read_text() != text:
                write(project, name, text)
        assert applied(function) == [a, table]
    assert (project.folder / "imports").read_text() == "xxx"
    assert (sys.modules["utils"], sys.path, os.getcwd()) == (ours, path, folder)
    assert "mine" not in sys.modules


def test_a_notebook_sees_a_module_that_appears(project):
    code = "try:\n    from extra import A\nexcept ImportError:\n    A = 1\nf = lambda image: [A]"
    write(project, "mine.py", code)
    assert applied("mine.py:f") == [1]
    write(project, "extra.py", "A = 2")
    assert applied("mine.py:f") == [2]


@pytest.mark.slow
@pytest.mark.parametrize(
    ("code", "is_reused"),
    [
        ("f = lambda image: [len(image)]", True),
        ("f = lambda image: [len(open('gain.txt').read())]", False),
        ("TABLE = open('declared.txt')\nf = lambda image: [1]", False),
    ],
)
def test_results_that_were_not_observed_must_pass_a_trial(project, monkeypatch, code, is_reused):
    for name in ("gain.txt", "declared.txt"):
        write(project, name, "1")
    with monkeypatch.context() as patch:  # as the earlier releases stored them
        patch.setattr(function_results, "observed_name", str)
        patch.setattr(function_results.FunctionResults, "reads_so_far", lambda _: "")
        use(project, code, depends="declared.txt").bake()
    shutil.rmtree(project.out.parent)
    assert project.snakemake().decoded == (0 if is_reused else 10)
