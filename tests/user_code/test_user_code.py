"""The user's own function, as one step or as the whole recipe."""

import json
import os
import shutil
import sys
import tarfile

import numpy as np
import pytest
import yaml
from own_code import BYTES, DECODE, assert_tensors, pixels_of, use, write
from project import contents, draw, identities, small_recipe

import tensorbake
from tensorbake.builder.environments import environment_path
from tensorbake.cache.packs import count_entries
from tensorbake.errors import UserError

_, RESIZE, CROP, NORMALIZE, TENSOR = small_recipe()
pytestmark = pytest.mark.usefixtures("in_the_project")


def test_as_a_step_it_may_change_its_array_and_the_size(project):
    code = "def f(image, by, rows):\n    image //= by\n    return image[:rows, :, 0]"
    use(
        project, code, {"pad": {"height": 9, "align": "top-left"}}, BYTES, args={"by": 2, "rows": 7}
    )
    out = project.target(tensors={"plain": {"recipe": [DECODE, BYTES]}}).bake()
    assert_tensors(
        out, [np.pad(p[:7, :, :1] // 2, [(0, 2), (0, 0), (0, 0)]) for p in pixels_of(project)]
    )
    built = tensorbake.open_target(out)
    np.testing.assert_array_equal(built.sample(0)["plain"], pixels_of(project)[0])
    with pytest.raises(UserError, match="cannot follow"):
        built.boxes_to_source(0, [[0, 0, 1, 1]])


@pytest.mark.parametrize("takes", ["path", "bytes"])
@pytest.mark.parametrize("packed", [False, True])
def test_as_the_whole_recipe_its_result_is_written_as_it_is(project, takes, packed):
    wanted = [p.astype("i2").T[None] for p in pixels_of(project)]
    sizes = [f"{p.shape[1]} {p.shape[0]}" for p in pixels_of(project)]
    if packed:
        with tarfile.open("pictures.tar", "w") as archive:
            archive.add(project.data, ".")
        project.set(pictures="pictures.tar")
    code = """
        import io, numpy, PIL.Image
        def f(source):
            assert isinstance(source, bytes) or source.endswith(".png")
            image = PIL.Image.open(io.BytesIO(source) if isinstance(source, bytes) else source)
            return numpy.asarray(image).astype(">i2").T[None]
    """
    out = use(project, code, takes=takes).target(format="npy", lists=["source_info"]).bake()
    assert_tensors(out, wanted)
    np.testing.assert_array_equal(np.load(out / "npy/000.npy"), wanted[0], strict=True)
    assert [
        line.split(" ", 2)[2] for line in (out / "sources.info").read_text().splitlines()
    ] == sizes


def test_a_function_of_a_path_may_use_the_name(project):
    shutil.copy(project.pictures[0], project.data / "ant/999.png")
    out = use(project, "def f(path):\n    return int(path[-7:-4])", takes="path").bake()
    assert [int(array) for array, _ in tensorbake.open_target(out)][:5] == [0, 3, 6, 9, 999]


EDITS = {
    "its file": ("mine.py", "import sys", "import sys  # edited"),
    "a module beside it": ("helper.py", "1", "2"),
    "a module of a package": ("package/deeper.py", "1", "2"),
    "a module on an added path": ("vendor/lib/added.py", "1", "2"),
    "a module that is imported late": ("late.py", "1", "2"),
    "its `depends`": ("table.txt", "1", "2"),
    "a library": ("site-packages/library-1.dist-info/METADATA", "Version: 1", "Version: 2"),
    "what that requires": ("site-packages/below-1.dist-info/METADATA", "Version: 1", "Version: 2"),
}


@pytest.fixture
def tangled(project):
    files = {
        "helper.py": "A = 1",
        "package/__init__.py": "from .deeper import B",
        "package/deeper.py": "B = 1",
        "vendor/lib/added.py": "C = 1",
        "late.py": "D = 1",
        "table.txt": "1",
        "unrelated.py": "E = 1",
        "site-packages/other_name.py": "",
        "site-packages/library-1.dist-info/METADATA": (
            "Name: library\nVersion: 1\nRequires-Dist: below>0"
        ),
        "site-packages/library-1.dist-info/RECORD": "other_name.py,,",
        "site-packages/below-1.dist-info/METADATA": "Name: below\nVersion: 1",
    }
    for name, text in files.items():
        write(project, name, text)
    sys.path.append(str(project.folder / "site-packages"))
    code = """
        import sys
        sys.path.append("vendor/" + "lib")
        import added, helper, other_name
        from package import B
        def f(image):
            import late
            return [helper.A + B + added.C + late.D + int(open("table.txt").read())]
    """
    return use(project, code, depends=["table.txt"])


@pytest.mark.parametrize("edit", EDITS)
@pytest.mark.slow
def test_an_edit_makes_it_stale(tangled, edit):
    tangled.bake()
    write(tangled, "unrelated.py", "E = 2")
    os.utime("mine.py")
    assert not tangled.plan().stale
    name, old, new = EDITS[edit]
    write(tangled, name, (tangled.folder / name).read_text().replace(old, new))
    assert sum(tangled.plan().to_decode.values()) == 10


@pytest.mark.slow
def test_an_edit_within_the_second_reaches_the_tensors(tangled):
    """Python would take the old `.pyc` for good."""
    environment = {"PYTHONPATH": "site-packages", "PYTHONDONTWRITEBYTECODE": ""}
    tangled.execute([sys.executable, "-c", "import helper"], env=environment)
    before = os.stat("helper.py")
    write(tangled, "helper.py", "A = 3")
    os.utime("helper.py", ns=(before.st_atime_ns, before.st_mtime_ns))
    assert tangled.snakemake(env=environment).decoded == 10
    assert_tensors(tangled.out, [np.array([7])] * 10)


@pytest.mark.slow
def test_files_of_one_name_are_told_apart_by_their_folders(project):
    code = "def f(image):\n    return [int(open('tables/day/k.txt').read())]"
    use(project, code, depends="tables")
    for day, night in ("12", "21"):
        write(project, "tables/day/k.txt", day)
        write(project, "tables/night/k.txt", night)
        assert tensorbake.open_target(project.bake())[0][0].tolist() == [int(day)]


def test_a_script_may_change_its_working_directory(project):
    write(project, "own/k.txt", "7")
    code = """
        import os
        os.chdir("own")
        def f(path):
            return [os.path.getsize(path), int(open("k.txt").read())]
    """
    use(project, code, takes="path").set(datasets={"pictures": {"path": "data"}})
    project.bake(output_dir="results")
    assert os.getcwd() == str(project.folder)
    assert_tensors(project.out, [np.array([path.stat().st_size, 7]) for path in project.pictures])


@pytest.mark.slow
def test_planning_never_imports_it(project):
    use(project, "open('imported', 'w').close()\ndef f(image):\n    return image")
    project.snakemake("t", "-n")
    assert not os.path.exists("imported")
    project.bake()
    assert os.path.exists("imported")


def test_new_values_after_it_do_not_call_it_again(project):
    use(project, "def f(image):\n    return 255 - image", RESIZE, CROP, NORMALIZE, TENSOR).bake()
    use(project, "def f(image):\n    return 255 - image", RESIZE, CROP, TENSOR)
    assert project.plan().stale and not project.plan().to_decode


@pytest.mark.slow
def test_an_exception_names_the_image_and_the_line(project):
    code = """
        import numpy
        def f(image):
            if len(image) == 99:
                return numpy.reshape(image, 5)
            return image
    """
    before = identities(use(project, code).bake())
    draw(project.data / "bee/odd.png", 1, (99, 30))
    with pytest.raises(UserError, match=r"bee/odd\.png +mine\.py, line 4: ValueError: cannot"):
        project.bake()
    assert identities(project.out) == before
    skipped = json.loads((project.set(on_error="skip").bake() / "skipped.jsonl").read_bytes())
    assert skipped["source"] == "bee/odd.png" and "mine.py, line 4" in skipped["reason"]


@pytest.mark.parametrize(
    ("body", "after", "message"),
    [
        ("import ctypes; ctypes.string_at(0)", [], r"\.png: .* crashed \(Segmentation fault\)"),
        ("import os; os._exit(0)", [], r"\.png: .* ended with status 0"),
        ("return None", [], r"\.png: mine\.py:f must return an array .* returned None"),
        ("return {'image': image}", [], "returned a `dict`"),
        ("return [[1], [1, 2]]", [], "returned a `list`"),
        ("return image.transpose(2, 0, 1)", [TENSOR], r"need \(height, width, channels\)"),
        ("return image / 2", [RESIZE, TENSOR], "float64 .* which `resize` refuses"),
        ("return image[..., 0]", [NORMALIZE, TENSOR], "one value for each channel: 1, not 3"),
        ("import random; return [random.random()]", [], "two different results"),
        ("return open('absent.txt')", [], r"mine\.py, line 2: FileNotFoundError"),
        ("import absent_library", [], r"mine\.py, line 2: ModuleNotFoundError"),
        ("return (", [], r"cannot be loaded: mine\.py, line 2: SyntaxError"),
        ("return image\nraise SystemExit(2)", [], "__main__"),
        ("return image\nf = 3", [], "cannot be called"),
        ("return image\ndef f(image, size): pass", [], "does not take .* 'size'"),
    ],
)
@pytest.mark.slow
def test_a_fault_of_the_function_is_never_a_skipped_image(project, body, after, message):
    before = identities(project.set(on_error="skip").bake())
    use(project, f"import faulthandler; faulthandler.disable()\ndef f(image): {body}", *after)
    with pytest.raises(UserError, match=message):
        project.bake()
    assert identities(project.out) == before


@pytest.mark.slow
@pytest.mark.parametrize(
    ("work", "failure"), [("pass", "raise OSError(5, 'lost')"), ("time.sleep(0.11)", "os._exit(1)")]
)
def test_results_before_a_failure_are_kept(project, work, failure):
    """Quick results wait to be cached together, but never for long."""
    draw(project.add_pictures(160).pictures[3], 1, (99, 30))  # enough for batches of ten
    code = f"import os, time\ndef f(image):\n    {work}\n    if len(image) == 99: {failure}\n"
    with pytest.raises(UserError, match=project.pictures[3].name):
        use(project, code + "    return image").set(shard_size=None).bake()
    assert sum(map(count_entries, project.folder.glob("cache/pixels-v2/*"))) == 3


def test_random_results_are_not_kept(project):
    use(project, "import random\ndef f(image):\n    return [random.random() * (len(image) == 99)]")
    draw(project.pictures[1], 1, (99, 30))
    with pytest.raises(UserError, match="two different results"):
        project.set(shard_size=None).bake()
    assert not list(project.folder.rglob("*.pack"))


@pytest.mark.parametrize("thumbnail", [b"", b"\xff\xe2\0\6\xff\xd8\xff\xd9"])
def test_a_cut_jpeg_is_refused_before_a_function_can_fill_it_in(project, thumbnail):
    draw(path := project.data / "ant/cut.jpg", 1, (64, 64))
    path.write_bytes(b"\xff\xd8" + thumbnail + path.read_bytes()[2:-500])
    with pytest.raises(UserError, match=r"cut\.jpg +truncated"):
        use(project, "import cv2\nf = lambda path: cv2.imread(path)", takes="path").bake()


def test_each_core_has_a_process_of_its_own(project):
    code = """
        import os, time
        scratch = []
        def f(image):
            open(f"pid-{os.getpid()}", "w").close()
            while len([name for name in os.listdir() if name.startswith("pid-")]) < 3:
                time.sleep(0.01)
            scratch[:] = [image]
            time.sleep(0.001)
            return scratch[0]
    """
    assert_tensors(use(project, code).set(shard_size=None).bake(cores=3), pixels_of(project))
    assert len(list(project.folder.glob("pid-*"))) == 3


def test_a_moved_project_keeps_its_results(project, tmp_path, monkeypatch):
    first = contents(use(project, "def f(image):\n    return image[::2]").bake())
    key = project.plan().resolved.pipeline.prepare_key()
    monkeypatch.chdir(shutil.copytree(project.folder, tmp_path / "moved"))
    assert project.plan().resolved.pipeline.prepare_key() == key
    assert str(project.folder).encode() not in b"".join(first.values())


def test_the_users_environment_gains_what_jobs_need(project):
    theirs = {"dependencies": ["python=3.11", "pillow=12.1", {"pip": ["opencv-python==4.11.0.86"]}]}
    write(project, "env.yaml", yaml.safe_dump(theirs))
    plan = use(project, "def f(image):\n    return image", env="env.yaml").plan()
    environment = plan.build.jobs[plan.build.decode_shards[0].job].environment
    *conda, pip = yaml.safe_load(environment_path(environment).read_bytes())["dependencies"]
    assert [one for one in conda if one.startswith(("python=", "python>", "pillow"))] == theirs[
        "dependencies"
    ][:2]
    assert "msgspec>=0.19" in conda
    assert [one for one in pip["pip"] if "opencv" in one] == ["opencv-python==4.11.0.86"]
